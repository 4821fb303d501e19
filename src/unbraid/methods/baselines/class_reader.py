"""For methods that are told an image's class. `encode` is not, so they learn to guess it."""

from torch import Tensor
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.methods.stage import Batch


def check_room(method: str, data: ImageSet, most_classes: int) -> None:
    if len(data.classes) > most_classes:
        raise UnbraidError(
            f"{method} is for a few classes, and has room for {most_classes}; the data has "
            f"{len(data.classes):,}. Use lord or funit, or begin anew with a larger "
            "--set most_classes."
        )


def one_hot(batch: Batch, most_classes: int) -> Tensor:
    assert batch.labels is not None
    return F.one_hot(batch.labels, most_classes).float()
