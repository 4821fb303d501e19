"""Shaded pictures of a voxel grid, through an orthographic camera."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from unbraid.shape.voxels import SIDE

_HALF_FRAME = 0.72 * SIDE
_LIGHT = torch.tensor([-0.45, 0.65, 0.61])  # Right, up and towards the camera.
_COLOUR = torch.tensor([0.85, 0.55, 0.3])
_DEPTH_STEPS = 1 << 12


def draw(
    voxels: NDArray[np.bool_], azimuths: Sequence[float], elevation: float, size: int
) -> Tensor:
    """A float 3 x size x size image for each azimuth, in degrees, on white."""
    if not voxels.any():
        return torch.ones(len(azimuths), 3, size, size)
    centres, normals = _surface(torch.from_numpy(voxels).float())
    side = 2 * size
    scale = side / (2 * _HALF_FRAME)
    # Each surface voxel is a square, wide enough to leave no gap, and the nearest one wins a pixel.
    reach = torch.arange(math.ceil(1.3 * scale))
    square = torch.cartesian_prod(reach, reach) - (len(reach) - 1) / 2
    images = []
    for azimuth in azimuths:
        camera = _camera(azimuth, elevation)
        right, up, towards = (centres @ camera.T).T
        spots = (torch.stack([-up, right], 1)[:, None] * scale + side / 2 + square).long()
        pixels = spots.clamp(0, side - 1) @ torch.tensor([side, 1])
        nearness = ((towards / (2 * SIDE) + 0.5) * _DEPTH_STEPS).long()
        bids = (nearness * len(centres) + torch.arange(len(centres)))[:, None].expand_as(pixels)
        won = torch.full((side * side,), -1).scatter_reduce_(
            0, pixels.ravel(), bids.ravel(), "amax"
        )
        light = 0.45 + 0.55 * (normals @ camera.T @ _LIGHT).clamp(min=0) + 0.4 * towards / SIDE
        colours = (light[:, None] * _COLOUR).clamp(0, 1)[won % len(centres)]
        images.append(colours.masked_fill(won[:, None] < 0, 1).T.reshape(3, side, side))
    return F.avg_pool2d(torch.stack(images), 2)


def _surface(volume: Tensor) -> tuple[Tensor, Tensor]:
    """The centres of the voxels that can be seen, and the directions in which they face."""
    padded = F.pad(volume, (2,) * 6)
    around = F.avg_pool3d(padded[None], 3, 1)[0]
    places = (volume * (around[1:-1, 1:-1, 1:-1] < 0.999)).nonzero()
    slopes = torch.stack(torch.gradient(around), dim=3)[tuple((places + 1).T)]
    return places - (SIDE - 1) / 2, F.normalize(-slopes, dim=1)


def _camera(azimuth: float, elevation: float) -> Tensor:
    """Rows: right, up and towards the camera."""
    turn, tilt = math.radians(azimuth), math.radians(elevation)
    across, ahead = math.sin(turn), math.cos(turn)
    return torch.tensor(
        [
            [-across, ahead, 0],
            [-ahead * math.sin(tilt), -across * math.sin(tilt), math.cos(tilt)],
            [ahead * math.cos(tilt), across * math.cos(tilt), math.sin(tilt)],
        ]
    )
