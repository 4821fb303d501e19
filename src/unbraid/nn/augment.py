"""Random, differentiable changes to a batch, with a draw of its own for each image.

torchvision's transforms draw once for a whole batch, and on the host.
"""

import math

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from unbraid.nn.layers import channels_last
from unbraid.settings import Settings


class Transform(Settings):
    flip: bool = False
    """Mirror half of the images."""
    crop: float = Field(default=1.0, gt=0, le=1)
    """The smallest share of the area that a random crop keeps."""
    rotation: float = Field(default=0.0, ge=0, le=180)
    """The largest rotation, in degrees."""
    colour: float = Field(default=0.0, ge=0, le=1)
    """The largest change of brightness, contrast and saturation."""

    def __call__(self, images: Tensor) -> Tensor:
        if self.flip or self.crop < 1 or self.rotation:
            images = self._move(images)
        if self.colour:
            brightness, contrast, saturation = self.colour * _draw(3, images).view(3, -1, 1, 1, 1)
            images = images + saturation * (images - images.mean(1, keepdim=True))
            images = images + contrast * (images - images.mean((1, 2, 3), keepdim=True))
            images = images + brightness / 2
        return channels_last(images)

    def _move(self, images: Tensor) -> Tensor:
        area, turn, mirror, across, down = _draw(5, images)[..., None, None]
        side = (1 - (1 - self.crop) * area.abs()).sqrt()
        angle = turn * math.radians(self.rotation)
        sign = torch.where(mirror < 0, -1.0, 1.0) if self.flip else 1.0
        cos, sin = side * angle.cos(), side * angle.sin()
        # Not `affine_grid`: its matrix product would run in bf16, a quarter of a pixel off.
        size = images.shape[-1]
        x = (2 * torch.arange(size, device=images.device) + 1) / size - 1
        x, y = sign * x, x[:, None]
        grid = [cos * x - sin * y + across * (1 - side), sin * x + cos * y + down * (1 - side)]
        return F.grid_sample(
            images, torch.stack(grid, dim=3), padding_mode="reflection", align_corners=False
        )


def _draw(count: int, images: Tensor) -> Tensor:
    """`count` uniform numbers in [-1, 1) for each image."""
    return 2 * torch.rand(count, len(images), device=images.device) - 1
