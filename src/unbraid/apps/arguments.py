"""What the applications' arguments have in common."""

from torch import Tensor

from unbraid.data.inputs import ImagesLike
from unbraid.errors import UnbraidError
from unbraid.model import Model


def one_image(model: Model, image: ImagesLike, role: str) -> Tensor:
    """1 x 3 x H x W."""
    images = model.read(image)
    if len(images) != 1:
        raise UnbraidError(f"{role} must be one image, and is {len(images):,}. Name a single one.")
    return images


def code_names(model: Model, name: str) -> list[str]:
    """The codes that `name` stands for. `object` is all but content."""
    present = list(model.code_bank.samples.present())
    if name == "object":
        return present[1:]
    if name not in present:
        raise UnbraidError(
            f"This {model.method} model has no '{name}' code. Choose from: "
            f"{', '.join(present)}, object."
        )
    return [name]
