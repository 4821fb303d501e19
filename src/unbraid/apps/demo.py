"""A first result with nothing to download: chairs that we draw ourselves."""

from pathlib import Path

import torch

from unbraid.api import train
from unbraid.console import say
from unbraid.data.imageset import to_float
from unbraid.data.synthetic.chairs import render_chairs, write_chairs
from unbraid.errors import UnbraidError
from unbraid.files import OUTPUT_MARKER, AnyPath, as_path, is_vacant, replace, require_folder_name
from unbraid.pictures.files import save_animation, save_picture
from unbraid.pictures.sheets import contact_sheet, swap_grid

ANIMATION = "animation.gif"
MINUTES = 1.8
_CHAIRS, _HOLDOUT, _SIZE = 132, 0.09, 64
_COLUMNS, _ROWS, _FRAMES = 8, 6, 36


def demo(out: AnyPath = "unbraid-demo", *, steps: int | None = None, device: str = "auto") -> Path:
    """Train on built-in chairs in the folder `out`. Returns the file of a grid of unseen ones.

    Beside it, animation.gif shows those chairs following one that turns.
    """
    out = as_path(out)
    require_folder_name(out)
    chairs, grid = out / "chairs", out / "grid.png"
    if not is_vacant(out) and not ((out / OUTPUT_MARKER).exists() and chairs.is_dir()):
        raise UnbraidError(f"{out} already holds something else. Give --out a new or empty folder.")
    if not chairs.is_dir():
        say(f"Drawing {_CHAIRS} chairs from all sides, into {chairs}.")
        partial = out / ".partial-chairs"
        write_chairs(partial, _CHAIRS, _SIZE, azimuths=12, elevations=(20,))
        (out / OUTPUT_MARKER).touch()
        replace(partial, chairs)
    model = train(
        chairs,
        out / "run",
        method="lord",
        preset="small",
        minutes=None if steps else MINUTES,
        steps=steps,
        holdout=_HOLDOUT,
        device=device,
        set={"detail.share": 0},  # Its chairs turn further than pixels can be moved.
        find=False,
    )
    count = _COLUMNS + _ROWS
    azimuths = [30 * column for column in (0, 1, 2, 3, 5, 7, 9, 11)] + [30, 330] * (_ROWS // 2)
    unseen = render_chairs(range(_CHAIRS, _CHAIRS + count), azimuths, [20] * count, _SIZE)
    images = to_float(torch.from_numpy(unseen))
    save_picture(swap_grid(model.translator, images[:_COLUMNS], images[_COLUMNS:]), grid)
    azimuths = list(range(0, 360, 360 // _FRAMES))
    turning = render_chairs([_CHAIRS] * _FRAMES, azimuths, [20] * _FRAMES, _SIZE)
    frames = to_float(torch.from_numpy(turning)).split(1)
    followers = model.translator.read(images[_COLUMNS:])
    rows = (torch.cat([frame, model.translator.translate(frame, followers)]) for frame in frames)
    save_animation((contact_sheet(row, len(row)) for row in rows), out / ANIMATION)
    return grid
