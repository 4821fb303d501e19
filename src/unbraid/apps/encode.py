"""The codes of a folder of images."""

from pathlib import Path
from typing import Any

import numpy as np

from unbraid.codes import Codes
from unbraid.console import progress_bar
from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import open_images
from unbraid.files import atomic_write, refuse_overwrite
from unbraid.model import Model


def encode_set(model: Model, images: ImageSet) -> Codes:
    """Only one batch of pixels is in memory at a time."""
    size = model.coder.batch_size
    with progress_bar() as bar:
        batches = bar.track(images.batches(size), -(-len(images) // size), description="Encoding")
        return Codes.concatenate([model.encode(batch) for batch in batches])


def encode_files(model: Model, data: Path, out: Path, force: bool = False) -> int:
    """Write the arrays `paths`, `content`, and `style` and `label` if the model has them."""
    refuse_overwrite(out, force)
    images = open_images([data], model.framing)
    arrays: dict[str, Any] = encode_set(model, images).present()
    with atomic_write(out) as partial, partial.open("wb") as file:
        np.savez(file, paths=np.array(images.names), **{k: v.numpy() for k, v in arrays.items()})
    return len(images)
