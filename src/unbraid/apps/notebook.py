"""Images that show in a notebook."""

from PIL import Image
from torch import Tensor

from unbraid.errors import UnbraidError
from unbraid.pictures.files import to_pil
from unbraid.pictures.sheets import contact_sheet


def show(images: Tensor, columns: int = 8, zoom: int = 2) -> Image.Image:
    """A model's images as one PIL picture, which a notebook displays when it ends a cell."""
    if not isinstance(images, Tensor) or images.ndim not in (3, 4) or images.shape[-3] != 3:
        raise UnbraidError("show takes what a model returns: a float N x 3 x H x W tensor.")
    if columns < 1 or not 1 <= zoom <= 16 or not images.numel():
        raise UnbraidError("show needs at least one image and one column, and a zoom of 1 to 16.")
    batch = images.detach().cpu().reshape(-1, *images.shape[-3:])
    sheet = to_pil(contact_sheet(batch, min(columns, len(batch))))
    return sheet.resize((zoom * sheet.width, zoom * sheet.height), Image.Resampling.NEAREST)
