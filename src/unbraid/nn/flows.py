"""Flows: N x 2 x rows x columns offsets, across and down, by which each place of a new picture
looks up its colour in an old one. A picture is 2 wide and 2 high, at any size."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.nn.augment import sample
from unbraid.pictures.canvas import folded_in


def places(rows: int, columns: int, device: torch.device | None = None) -> Tensor:
    """Rows x columns x 2: the cells' centres."""
    y, x = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in (rows, columns))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=2)


def _grid(images: Tensor, flow: Tensor, mode: str) -> Tensor:
    offsets = F.interpolate(flow, images.shape[2:], mode=mode).permute(0, 2, 3, 1)
    return places(images.shape[2], images.shape[3], images.device).to(flow) + offsets


def warp(maps: Tensor, flow: Tensor) -> Tensor:
    """The maps, moved by a flow of any resolution. Beyond their edges they are mirrored."""
    grid = _grid(maps, flow, "bilinear")
    if grid.requires_grad and grid.is_mps:  # Before torch 2.13, it cannot differentiate the other.
        return sample(maps, grid)
    return F.grid_sample(maps, grid, padding_mode="reflection", align_corners=False)


def warp_photos(photos: Tensor, flow: Tensor) -> Tensor:
    """Likewise, for the eye."""
    grid = folded_in(_grid(photos, flow, "bicubic"))
    return F.grid_sample(photos, grid, "bicubic", "border", align_corners=False)


def from_halfway(halfway: Tensor) -> Tensor:
    """The flow from one picture to another, which meet if warped by `halfway` and its negative."""
    flow = halfway
    for _ in range(3):  # The new place p and the halfway place q have q = p + halfway(q).
        flow = warp(halfway, flow)
    return 2 * flow


def bending(flow: Tensor) -> Tensor:
    """The thin-plate energy, which is 0 for an affine flow."""
    along = sum(flow.diff(2, axis).square().mean() for axis in (2, 3))
    return along + 2 * flow.diff(1, 2).diff(1, 3).square().mean()


def strain(flow: Tensor) -> Tensor:
    """How far each cell is stretched or sheared, squared. A shift or a slight turn gives 0."""
    rows, columns = flow.shape[2:]
    across, down = flow.diff(1, 3)[:, :, 1:] * columns / 2, flow.diff(1, 2)[..., 1:] * rows / 2
    shear = across[:, 1:] + down[:, :1]
    return across[:, :1].square() + down[:, 1:].square() + shear.square() / 2
