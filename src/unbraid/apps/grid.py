"""A swap grid from files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from unbraid.console import say
from unbraid.data.inputs import open_images
from unbraid.files import refuse_overwrite, require_suffix
from unbraid.model import Model
from unbraid.pictures.files import save_picture
from unbraid.pictures.sheets import swap_grid


def write_grid(
    model: Model,
    content: Sequence[Path],
    style: Sequence[Path],
    out: Path,
    *,
    limit: int = 16,
    force: bool = False,
) -> None:
    """Content images along the top, style images down the left, at most `limit` of each."""
    require_suffix(out, ".png")
    refuse_overwrite(out, force)

    def some(paths: Sequence[Path], role: str) -> Tensor:
        images, most = open_images(paths, model.framing), max(limit, len(paths))
        if len(images) > most:
            say(f"Showing {most} of the {len(images):,} {role} images. --limit changes that.")
        return images.images(np.sort(np.random.default_rng(0).permutation(len(images))[:most]))

    save_picture(swap_grid(model, some(content, "content"), some(style, "style")), out)
