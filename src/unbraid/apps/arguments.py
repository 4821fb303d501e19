"""What the applications' arguments have in common."""

from PIL import Image
from torch import Tensor

from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import ImagesLike, as_images, open_images
from unbraid.data.sources.memory import as_source
from unbraid.errors import UnbraidError
from unbraid.files import as_paths
from unbraid.model import Model


def open_data(model: Model, data: ImagesLike) -> ImageSet:
    """Any number of images, as the model sees them. A list may name folders too."""
    if isinstance(data, Image.Image) or getattr(data, "ndim", None) == 3:
        data = [data]
    return open_images(as_paths(data) or [as_source(data)], model.framing)


def one_image(model: Model, image: ImagesLike, role: str) -> Tensor:
    """1 x 3 x H x W."""
    images = as_images(image, model.framing)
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
