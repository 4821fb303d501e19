"""Random, differentiable changes to a batch, with a draw of its own for each image.

torchvision's transforms draw once for a whole batch, and on the host.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from unbraid.nn.layers import channels_last
from unbraid.nn.rows import uniform
from unbraid.settings import Settings


class Transform(Settings):
    flip: bool = False
    """Mirror half of the images."""
    crop: float = Field(default=1.0, gt=0, le=1)
    """The smallest share of the area that a random crop keeps."""
    rotation: float = Field(default=0.0, ge=0, le=180)
    """The largest rotation, in degrees."""
    shift: float = Field(default=0.0, ge=0, le=0.5)
    """The largest shift, as a share of the side. It is by whole pixels, so it blurs nothing."""
    colour: float = Field(default=0.0, ge=0, le=1)
    """The largest change of brightness, contrast and saturation."""

    def __call__(self, images: Tensor) -> Tensor:
        return self.draw(images)(images)

    def draw(self, images: Tensor) -> Callable[[Tensor], Tensor]:
        """A change for each image, which can be made to other batches too."""
        return partial(self._apply, uniform(images, 10)[..., None, None])

    def _apply(self, draws: Tensor, images: Tensor) -> Tensor:
        if self.flip or self.crop < 1 or self.rotation or self.shift:
            images = self._move(draws[3:], images)
        if self.colour:
            brightness, contrast, saturation = self.colour * draws[:3, :, None]
            images = images + saturation * (images - images.mean(1, keepdim=True))
            images = images + contrast * (images - images.mean((1, 2, 3), keepdim=True))
            images = images + brightness / 2
        return channels_last(images)

    def _move(self, draws: Tensor, images: Tensor) -> Tensor:
        area, turn, mirror = draws[:3]
        (height, width), side = images.shape[2:], (1 - (1 - self.crop) * area.abs()).sqrt()
        across, down = (
            place * (1 - side) + (shift * self.shift * size).round() * 2 / size
            for place, shift, size in zip(draws[3:5], draws[5:], (width, height), strict=True)
        )
        angle = turn * math.radians(self.rotation)
        sign = torch.where(mirror < 0, -1.0, 1.0) if self.flip else 1.0
        cos, sin = side * angle.cos(), side * angle.sin()
        # Not `affine_grid`: its matrix product would run in bf16, a quarter of a pixel off.
        x, y = ((2 * torch.arange(n, device=images.device) + 1) / n - 1 for n in (width, height))
        x, y, aspect = sign * x, y[:, None], width / height
        x, y = cos * x - sin / aspect * y + across, sin * aspect * x + cos * y + down
        grid = torch.stack([x, y], dim=3)
        if images.requires_grad:  # Before torch 2.13, MPS cannot differentiate `grid_sample`.
            return sample(images, grid, whole_pixels=self.crop == 1 and not self.rotation)
        return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def sample(images: Tensor, grid: Tensor, whole_pixels: bool = False) -> Tensor:
    """Bilinear `grid_sample` with reflection, by indexing."""
    height, width = images.shape[2:]
    x = ((grid[:, None, ..., 0] + 1) * width - 1) / 2
    y = ((grid[:, None, ..., 1] + 1) * height - 1) / 2

    def pixels(rows: Tensor, columns: Tensor) -> Tensor:
        places = (_reflected(rows, height) * width + _reflected(columns, width)).long()
        places = places.flatten(2).expand(-1, images.shape[1], -1)
        return images.flatten(2).gather(2, places).unflatten(2, grid.shape[1:3])

    if whole_pixels:
        return pixels(y.round(), x.round())
    left, top = x.floor(), y.floor()
    upper, lower = (
        pixels(row, left).lerp(pixels(row, left + 1), x - left) for row in (top, top + 1)
    )
    return upper.lerp(lower, y - top)


def _reflected(places: Tensor, side: int) -> Tensor:
    places = places % (2 * side)
    return torch.minimum(places, 2 * side - 1 - places)
