"""Where a subject is in a picture, and cutting it out."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.imageset import to_float


@dataclass(frozen=True)
class Box:
    """In pixels of the upright picture, by its centre. It may reach past the picture's edges."""

    x: float
    y: float
    width: float
    height: float
    tilt: float = 0.0
    """Degrees, clockwise."""

    @staticmethod
    def of_side(x: float, y: float, side: float, aspect: float, tilt: float = 0.0) -> "Box":
        return Box(x, y, side * math.sqrt(aspect), side / math.sqrt(aspect), tilt)

    @property
    def side(self) -> float:
        """That of a square of its area."""
        return math.sqrt(self.width * self.height)

    def grown(self, factor: float) -> "Box":
        return replace(self, width=self.width * factor, height=self.height * factor)

    def scaled(self, factor: float) -> "Box":
        """The same box in a picture that is `factor` times as large."""
        return replace(self.grown(factor), x=self.x * factor, y=self.y * factor)

    def point(self, across: Tensor, down: Tensor) -> tuple[Tensor, Tensor]:
        """The picture's x and y at these shares of the box's sides, measured from its centre."""
        cos, sin = math.cos(math.radians(self.tilt)), math.sin(math.radians(self.tilt))
        across, down = across * self.width, down * self.height
        return self.x + cos * across - sin * down, self.y + sin * across + cos * down

    def corners(self) -> tuple[Tensor, Tensor]:
        """Their x and their y."""
        return self.point(
            torch.tensor([-0.5, -0.5, 0.5, 0.5]), torch.tensor([-0.5, 0.5, -0.5, 0.5])
        )

    def grid(self, rows: int, columns: int, height: float, width: float) -> Tensor:
        """For `grid_sample`: the box in rows x columns cells, over a picture of that size."""
        x, y = self.point(*cell_centres(rows, columns))
        return torch.stack([x / width, y / height], dim=2)[None] * 2 - 1

    def overlap(self, other: "Box") -> float:
        """Intersection over union, with the tilts left aside."""
        across = min(
            self.width, other.width, (self.width + other.width) / 2 - abs(self.x - other.x)
        )
        down = min(
            self.height, other.height, (self.height + other.height) / 2 - abs(self.y - other.y)
        )
        shared = max(across, 0) * max(down, 0)
        return shared / (self.side**2 + other.side**2 - shared)


def cell_centres(rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """Across and down, rows x columns each, from -0.5 to 0.5."""
    across, down = ((torch.arange(count) + 0.5) / count - 0.5 for count in (columns, rows))
    return across.expand(rows, -1), down[:, None].expand(-1, columns)


def cut_out(picture: Image.Image, box: Box, width: int, height: int) -> Tensor:
    """The box of an RGB picture as 1 x 3 x height x width. Edge pixels fill what lies outside."""
    x, y = box.corners()
    (left, right), (top, bottom) = _inside(x, picture.width), _inside(y, picture.height)
    # Pillow brings the region to the right scale without aliasing. Upright and inside the picture,
    # its pixels are then those wanted; else sampling twice as finely keeps them sharp.
    whole = not box.tilt and abs((right - left) * (bottom - top) / box.side**2 - 1) < 1e-4
    zoom = width / box.width * (1 if whole else 2)
    size = max(round((right - left) * zoom), 1), max(round((bottom - top) * zoom), 1)
    region = picture.resize(size, Image.Resampling.LANCZOS, (left, top, right, bottom), 3.0)
    pixels = to_float(torch.from_numpy(np.array(region))[None])
    if whole and size == (width, height):
        return pixels
    within = replace(box, x=box.x - left, y=box.y - top)
    grid = within.grid(2 * height, 2 * width, bottom - top, right - left)
    turned = F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
    return F.avg_pool2d(turned, 2)


def _inside(corners: Tensor, length: int) -> tuple[float, float]:
    """Their span, kept within the picture and at least a pixel long."""
    low = min(max(float(corners.min()), 0), length - 1)
    return low, min(max(float(corners.max()), low + 1), length)
