"""A swap grid."""

import numpy as np
from torch import Tensor

from unbraid.console import say
from unbraid.data.inputs import ImagesLike
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath
from unbraid.model import Model, as_model
from unbraid.outputs import output_file
from unbraid.pictures.files import PICTURE_SUFFIXES, check_size, save_picture
from unbraid.pictures.sheets import sheet_size, swap_grid
from unbraid.sizes import SizeLike


def grid(
    model: Model | AnyPath,
    content: ImagesLike,
    style: ImagesLike,
    *,
    limit: int = 16,
    out: AnyPath | None = None,
    force: bool = False,
    size: SizeLike | None = None,
    detail: bool = True,
    find: bool = True,
    subject: int = 1,
) -> Tensor:
    """One 3 x H x W picture: content images along the top, and style images down the left.

    Of a folder with more than `limit` images, it shows a sample. `out` is a picture file.
    """
    model = as_model(model).finding(find, subject).drawing(size, detail)
    if limit < 1:
        raise UnbraidError(f"--limit is {limit}, and must be 1 or more.")
    inputs = [model, content, style]
    path = None if out is None else output_file(out, PICTURE_SUFFIXES, inputs, force)

    def some(given: ImagesLike, role: str) -> Tensor:
        images = model.open(given)
        most = max(limit, len(given)) if isinstance(given, list | tuple) else limit
        if len(images) > most:
            say(f"Showing {most} of the {len(images):,} {role} images. --limit changes that.")
        return images.images(np.sort(np.random.default_rng(0).permutation(len(images))[:most]))

    across, down = some(content, "content"), some(style, "style")
    if path is not None:
        check_size(path, *sheet_size(len(across) + 1, len(down) + 1, model.translator.size))
    picture = swap_grid(model.translator, across, down)
    if path is not None:
        save_picture(picture, path)
    return picture
