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
        size, side = images.shape[-1], (1 - (1 - self.crop) * area.abs()).sqrt()
        across, down = draws[3:5] * (1 - side) + (draws[5:] * self.shift * size).round() * 2 / size
        angle = turn * math.radians(self.rotation)
        sign = torch.where(mirror < 0, -1.0, 1.0) if self.flip else 1.0
        cos, sin = side * angle.cos(), side * angle.sin()
        # Not `affine_grid`: its matrix product would run in bf16, a quarter of a pixel off.
        x = (2 * torch.arange(size, device=images.device) + 1) / size - 1
        x, y = sign * x, x[:, None]
        grid = [cos * x - sin * y + across, sin * x + cos * y + down]
        return F.grid_sample(
            images, torch.stack(grid, dim=3), padding_mode="reflection", align_corners=False
        )
