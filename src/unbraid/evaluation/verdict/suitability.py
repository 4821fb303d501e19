"""What the data alone says: whether it is likely to work, and with which method."""

import numpy as np

from unbraid.data.dataset import Dataset
from unbraid.data.imageset import ImageSet


def data_cautions(dataset: Dataset) -> list[str]:
    """Why the data is unlikely to give a useful model, if it is."""
    count = len(dataset.train)
    return [f"{count} images are too few for a useful model."] if count < 100 else []


def default_method(images: ImageSet, offline: bool = False) -> str:
    """The method that measures best on such data. `offline` asks for one with no download."""
    labels = images.labels
    return "kin" if labels is None or np.bincount(labels).max(initial=0) < 2 else "lord"
