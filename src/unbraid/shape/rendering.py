"""From voxel files to a folder of views, one subfolder an object, with their shapes beside them."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from unbraid.console import progress_bar, say
from unbraid.data.decode import Unreadable
from unbraid.data.sources.discovery import natural
from unbraid.data.sources.listing import list_files
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path, distinct_stems, is_vacant, require_folder_name
from unbraid.pictures.files import to_pil
from unbraid.shape.drawing import draw
from unbraid.shape.voxels import SIDE, SUFFIXES, name_objects, read_voxels
from unbraid.storage import read_tensors, write_tensors

SHAPES_FILE = ".shapes.safetensors"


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
    names = list(shapes)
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
        objects = name_objects([file.name for file in files])
        for file in (file for file in files if file.name in objects):
            try:
                bits = np.packbits(read_voxels(file.name, file.read(), up))
                shapes[file.name] = torch.from_numpy(bits)
            except Unreadable as fault:
                faults.append(f"{file.name}: {fault}")
    if not shapes:
        example = f" Skipped {faults[0]}." if faults else ""
        raise UnbraidError(f"{source} holds no readable {', '.join(SUFFIXES)} file.{example}")
    if len(objects) < len(files):
        say(f"Left out {len(files) - len(objects):,} files that are rotated copies or other forms.")
    for line in faults:
        say(f"Skipped {line}.")
    in_order = sorted(shapes, key=natural)
    names = distinct_stems([f"{objects[file]}.voxels" for file in in_order])
    return {name: shapes[file] for name, file in zip(names, in_order, strict=True)}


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
