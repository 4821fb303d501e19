"""From voxel files to a folder of views, one subfolder an object, with their shapes beside them."""

import re
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from torch import Tensor

from unbraid.console import progress_bar, say
from unbraid.data.decode import Unreadable
from unbraid.data.sources.discovery import natural
from unbraid.data.sources.listing import File, list_files
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path, distinct_stems, is_vacant, require_folder_name
from unbraid.pictures.files import to_pil
from unbraid.shape.drawing import draw
from unbraid.shape.voxels import SIDE, SUFFIXES, read_voxels
from unbraid.storage import read_tensors, write_tensors

SHAPES_FILE = ".shapes.safetensors"
# 3D ShapeNets stores each object in 12 rotations. As 12 objects they would leak across a split.
_ROTATED_COPY = re.compile(r"(.*_\d{9}_)([2-9]|1[0-2])\.mat")


def render(
    voxels: AnyPath,
    out: AnyPath,
    *,
    views: int = 12,
    elevation: float = 20,
    size: int = 64,
    up: str = "auto",
) -> int:
    """Draw each voxel file of a folder or archive from `views` sides. Returns how many objects."""
    source, folder = as_path(voxels), as_path(out)
    if not (2 <= views <= 360 and 16 <= size <= 512 and -90 <= elevation <= 90):
        raise UnbraidError(
            "Give 2 to 360 --views, a --size of 16 to 512, and an --elevation of ±90."
        )
    if up not in ("auto", "x", "y", "z"):
        raise UnbraidError(f"--up is '{up}'. Give x, y, z or auto.")
    require_folder_name(folder)
    if not is_vacant(folder):
        raise UnbraidError(f"{folder} is not empty. Give --out a new folder.")
    shapes = _read_all(source, up)
    names = distinct_stems([PurePosixPath(name).name for name in shapes])
    azimuths = [round(360 * view / views) for view in range(views)]
    with progress_bar() as bar:
        for name, packed in bar.track(list(zip(names, shapes.values(), strict=True))):
            (folder / name).mkdir(parents=True)
            grid = unpacked(packed[None])[0].bool().numpy()
            for azimuth, image in zip(azimuths, draw(grid, azimuths, elevation, size), strict=True):
                to_pil(image).save(folder / name / f"az{azimuth:03d}_el{round(elevation):02d}.png")
    write_tensors(folder / SHAPES_FILE, {"bits": torch.stack(list(shapes.values()))}, names=names)
    return len(shapes)


def _read_all(source: Path, up: str) -> dict[str, Tensor]:
    shapes, faults = {}, []
    with list_files(source) as listing:
        files = [file for file in listing.files if file.name.lower().endswith(SUFFIXES)]
        originals = _without_rotated_copies(files)
        for file in originals:
            try:
                bits = np.packbits(read_voxels(file.name, file.read(), up))
                shapes[file.name] = torch.from_numpy(bits)
            except Unreadable as fault:
                faults.append(f"{file.name}: {fault}")
    if not shapes:
        example = f" Skipped {faults[0]}." if faults else ""
        raise UnbraidError(f"{source} holds no readable {', '.join(SUFFIXES)} file.{example}")
    if len(originals) < len(files):
        say(f"Left out {len(files) - len(originals):,} files that are rotated copies of others.")
    for line in faults:
        say(f"Skipped {line}.")
    return {name: shapes[name] for name in sorted(shapes, key=natural)}


def _without_rotated_copies(files: list[File]) -> list[File]:
    names = {file.name for file in files}
    matches = [_ROTATED_COPY.fullmatch(file.name) for file in files]
    return [f for f, m in zip(files, matches, strict=True) if not m or f"{m[1]}1.mat" not in names]


def read_shapes(folder: Path) -> dict[str, Tensor]:
    """Each object's voxels, eight to a byte, by the name of its subfolder."""
    if not (folder / SHAPES_FILE).is_file():
        raise UnbraidError(
            f"{folder} has no {SHAPES_FILE}. Name the --out of a finished `unbraid shape render`."
        )
    tensors, facts = read_tensors(folder / SHAPES_FILE)
    return dict(zip(facts["names"], tensors["bits"], strict=True))


def unpacked(bits: Tensor) -> Tensor:
    """N rows of bytes as float N x SIDE x SIDE x SIDE."""
    shifts = torch.arange(7, -1, -1, device=bits.device)
    return (bits[..., None] >> shifts & 1).float().view(-1, SIDE, SIDE, SIDE)
