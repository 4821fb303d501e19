"""Voxel files, as SIDE x SIDE x SIDE booleans whose third axis points up."""

import io
import math
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from unbraid.data.decode import Unreadable

SIDE, LONGEST_SIDE = 32, 512
SUFFIXES = (".mat", ".binvox", ".npy")
_BINVOX = re.compile(rb"#binvox[^\n]*\n(?P<header>(?:[^\n]*\n){0,32}?)data\r?\n")
# 3D ShapeNets stores each object in 12 rotations, and ShapeNet as a solid and as a surface.
_ROTATION = re.compile(r"(.*_\d{9}_)([2-9]|1[0-2])\.mat")
_FILLING = re.compile(r"[._](solid|surface)$")
_NO_NAME = re.compile(r"models?(_normalized)?|voxels?", re.IGNORECASE)


def name_objects(files: Sequence[str]) -> dict[str, str]:
    """One file of each object, with the object's name. Two would leak across a split."""
    best: dict[PurePosixPath, str] = {}
    known = set(files)
    for name in sorted(files, key=lambda name: ("surface." in name, name)):
        if not (rotation := _ROTATION.fullmatch(name)) or f"{rotation[1]}1.mat" not in known:
            best.setdefault(PurePosixPath(_FILLING.sub("", name.rpartition(".")[0])), name)
    return {
        name: next((part for part in path.parts[::-1] if not _NO_NAME.fullmatch(part)), path.name)
        for path, name in best.items()
    }


def read_voxels(name: str, content: bytes, up: str = "auto") -> NDArray[np.bool_]:
    """`up` is the file's axis that points up. Left to itself: y in .binvox, and z in the others."""
    suffix = PurePosixPath(name).suffix.lower()
    try:
        grid = {".mat": _mat, ".binvox": parse_binvox, ".npy": _npy}[suffix](content)
    except Unreadable:
        raise
    except Exception as error:  # Readers raise nearly every kind of exception on damaged bytes.
        raise Unreadable(f"damaged or incomplete ({error})") from error
    filled = grid >= 0.5
    if not filled.any():
        raise Unreadable("no voxel is filled (with 0.5 or more)")
    axis = "xyz".index(up) if up != "auto" else 1 if suffix == ".binvox" else 2
    # A cyclic change of the axes is a rotation. Swapping two would give the mirror image.
    return _fitted(filled.transpose(np.roll([0, 1, 2], 2 - axis)))


def parse_binvox(content: bytes) -> NDArray[np.uint8]:
    """Indexed by x, y and z. The file has runs of (value, count), y fastest and then z."""
    start = _BINVOX.match(content)
    sizes = re.search(rb"^dim +(\d+) +(\d+) +(\d+)", start["header"], re.M) if start else None
    if start is None or sizes is None:
        raise Unreadable("not binvox: its header must give `dim` and end with `data`")
    shape = _checked(tuple(map(int, sizes.groups())))
    runs = np.frombuffer(content, np.uint8, offset=start.end())
    values, counts = runs[: len(runs) // 2 * 2].reshape(-1, 2).T
    if counts.sum(dtype=np.int64) != math.prod(shape):
        raise Unreadable("damaged or incomplete: its runs do not fill its dimensions")
    return np.repeat(values, counts).reshape(shape).transpose(0, 2, 1)


def _mat(content: bytes) -> NDArray[Any]:
    from scipy.io import loadmat, whosmat

    try:
        grids = {name: shape for name, shape, _ in whosmat(io.BytesIO(content)) if len(shape) == 3}
    except NotImplementedError:
        raise Unreadable("in MATLAB's format 7.3: save it with -v7") from None
    if len(grids) != 1:
        raise Unreadable(f"holds {len(grids)} arrays of three dimensions, and must hold one")
    ((name, shape),) = grids.items()
    _checked(shape)
    return loadmat(io.BytesIO(content), variable_names=[name])[name]


def _npy(content: bytes) -> NDArray[Any]:
    grid = np.load(io.BytesIO(content), allow_pickle=False)
    grid = grid.squeeze() if grid.ndim > 3 else grid
    _checked(grid.shape)
    return grid


def _checked(shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) != 3 or not 1 <= min(shape) <= max(shape) <= LONGEST_SIDE:
        raise Unreadable(f"of shape {shape}, not three sides of at most {LONGEST_SIDE}")
    return shape


def _fitted(grid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Centre the filled part, and scale it to the longest side less a margin of one voxel."""
    ends = [np.flatnonzero(grid.any(tuple({0, 1, 2} - {axis})))[[0, -1]] for axis in range(3)]
    tight = torch.from_numpy(grid[tuple(slice(low, high + 1) for low, high in ends)].copy())
    sides = [max(1, round(side * (SIDE - 2) / max(tight.shape))) for side in tight.shape]
    volume = tight.float()[None, None]
    if max(tight.shape) > SIDE - 2:
        volume = F.adaptive_max_pool3d(volume, sides)  # Thin parts must not vanish.
    else:
        volume = F.interpolate(volume, sides, mode="nearest-exact")
    margins = [((SIDE - side) // 2, (SIDE - side + 1) // 2) for side in sides]
    return np.pad(volume[0, 0].numpy() > 0, margins)
