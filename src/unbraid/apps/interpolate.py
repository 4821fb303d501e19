"""Walking from one image's codes to another's."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unbraid.apps.arguments import code_names, one_image
from unbraid.codes import CodeChoice
from unbraid.data.inputs import ImagesLike
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath
from unbraid.model import Model, as_model
from unbraid.outputs import output_file
from unbraid.pictures.files import (
    PICTURE_SUFFIXES,
    animates,
    check_size,
    save_animation,
    save_picture,
)
from unbraid.pictures.sheets import contact_sheet, sheet_size
from unbraid.sizes import SizeLike, area, sides

_MOST_PIXELS = 3 * 10**8


def interpolate(
    model: Model | AnyPath,
    a: ImagesLike,
    b: ImagesLike,
    vary: CodeChoice | Sequence[CodeChoice] = "content",
    *,
    steps: int = 8,
    out: AnyPath | None = None,
    force: bool = False,
    size: SizeLike | None = None,
    detail: bool = True,
    find: bool = True,
    subject: int = 1,
) -> Tensor:
    """`steps` images from `a` towards `b`, in which only the code `vary` moves.

    Two codes give a grid of `steps` x `steps` images, row by row: the first moves across and the
    second down. `out` is a .png or .jpg sheet, or a .gif or .webp that plays the walk across.
    """
    model = as_model(model).finding(find, subject).drawing(size, detail)
    typed = (vary if isinstance(vary, str) else ",".join(vary)).replace(",", " ").split()
    axes = [code_names(model, name) for name in typed]
    if len(axes) not in (1, 2) or len({n for axis in axes for n in axis}) < sum(map(len, axes)):
        raise UnbraidError("Give --vary one code, or two different ones for a grid.")
    count = steps ** len(axes)
    if steps < 2 or count * area(model.translator.size) > _MOST_PIXELS:
        most = int((_MOST_PIXELS / area(model.translator.size)) ** (1 / len(axes)))
        raise UnbraidError(f"--steps must be from 2 to {most:,}.")
    (width, height), rows = sides(model.translator.size), count // steps
    path = None if out is None else output_file(out, PICTURE_SUFFIXES, [model, a, b], force)
    if path is not None and animates(path):
        check_size(path, width, rows * height, frames=2 * steps - 2)
    elif path is not None:
        check_size(path, *sheet_size(steps, rows, model.translator.size))

    start = model.translator.read(one_image(model, a, "A"))
    end = model.translator.read(one_image(model, b, "B"))
    cells = torch.arange(count)[:, None]
    shares = {
        name: cells // steps**axis % steps / (steps - 1)
        for axis, names in enumerate(axes)
        for name in names
    }
    images = model.translator.blend(start, end, shares)

    if path is not None and animates(path):
        frames = [torch.cat(list(images[column::steps]), dim=1) for column in range(steps)]
        save_animation(frames + frames[-2:0:-1], path)
    elif path is not None:
        save_picture(contact_sheet(images, steps), path)
    return images
