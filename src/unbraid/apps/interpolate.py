"""Walking from one image's codes to another's."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unbraid.apps.arguments import Place, as_path, code_names, one_image
from unbraid.data.inputs import ImagesLike
from unbraid.errors import UnbraidError
from unbraid.files import refuse_overwrite, require_suffix
from unbraid.model import Model, as_model
from unbraid.pictures.files import save_animation, save_picture
from unbraid.pictures.sheets import contact_sheet

_MOST_PIXELS = 3 * 10**8


def interpolate(
    model: Model | Place,
    a: ImagesLike,
    b: ImagesLike,
    vary: str | Sequence[str] = "content",
    *,
    steps: int = 8,
    out: Place | None = None,
    force: bool = False,
) -> Tensor:
    """`steps` images from `a` towards `b`, in which only the code `vary` moves.

    Two codes give a grid of `steps` x `steps` images, row by row: the first moves across and the
    second down. `out` is a .png file, or a .gif file that plays the walk across.
    """
    model = as_model(model)
    typed = (vary if isinstance(vary, str) else ",".join(vary)).replace(",", " ").split()
    axes = [code_names(model, name) for name in typed]
    if len(axes) not in (1, 2) or len({n for axis in axes for n in axis}) < sum(map(len, axes)):
        raise UnbraidError("Give --vary one code, or two different ones for a grid.")
    count = steps ** len(axes)
    if steps < 2 or count * model.framing.size**2 > _MOST_PIXELS:
        most = int((_MOST_PIXELS / model.framing.size**2) ** (1 / len(axes)))
        raise UnbraidError(f"--steps must be from 2 to {most:,}.")
    path = None if out is None else as_path(out)
    if path is not None:
        require_suffix(path, ".png", ".gif")
        refuse_overwrite(path, force)

    start, end = (model.encode(one_image(model, *pair)).present() for pair in ((a, "A"), (b, "B")))
    cells, moved = torch.arange(count)[:, None], dict[str, Tensor]()
    for axis, names in enumerate(axes):
        shares = cells // steps**axis % steps / (steps - 1)
        moved |= {name: start[name].lerp(end[name], shares) for name in names}
    images = model.decode(model.code_bank.samples.replace(**start | moved))

    if path is not None and path.suffix.lower() == ".gif":
        frames = [torch.cat(list(images[column::steps]), dim=1) for column in range(steps)]
        save_animation(frames + frames[-2:0:-1], path)
    elif path is not None:
        save_picture(contact_sheet(images, steps), path)
    return images
