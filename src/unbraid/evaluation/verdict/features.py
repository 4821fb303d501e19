"""Plain descriptions of pictures, which owe nothing to any trained network."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.evaluation.metrics.sampling import l1
from unbraid.evaluation.metrics.score import Array

_FAINT = 1e-3  # Squared contrast below which an edge's direction counts for little.


def resized(images: Tensor, side: int) -> Tensor:
    return F.interpolate(images, (side, side), mode="bilinear", antialias=True)


def coarse_l1(first: Tensor, second: Tensor) -> Array:
    """L1 at 16 px. At full size it would rank a blur above a sharp picture a pixel off."""
    return l1(resized(first, 16), resized(second, 16))


def outlines(images: Tensor, cells: int = 10) -> Tensor:
    """Which way edges run in each cell of a grid, whatever their colours, as unit rows.

    The dot product of two rows is 1 for the same shapes, and about 0 for unrelated pictures.
    """
    small = resized(images, 32)
    across = small[..., 1:-1, 2:] - small[..., 1:-1, :-2]
    down = small[..., 2:, 1:-1] - small[..., :-2, 1:-1]
    # The structure tensor, as a doubled angle and an energy.
    terms = torch.stack([across**2 - down**2, 2 * across * down, across**2 + down**2], dim=1)
    pooled = F.adaptive_avg_pool2d(terms.mean(dim=2), cells)
    directions = pooled[:, :2] / (pooled[:, 2:] + _FAINT)
    return F.normalize((directions - directions.mean(dim=(2, 3), keepdim=True)).flatten(1))


def detail(images: Tensor) -> Array:
    """The root mean square difference between neighbouring pixels, at no more than 64 px."""
    small = resized(images, min(64, *images.shape[2:]))
    down, across = (small.diff(dim=axis).square().mean(dim=(1, 2, 3)) for axis in (2, 3))
    return ((down + across) / 2).sqrt().numpy()
