"""Changing one box of a photo of any size, so that the rest keeps its values."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.boxes import Box
from unbraid.data.imageset import to_float
from unbraid.pictures.files import to_pil

MARGIN = 1.8
"""A flow fades out within this many times the box, so that nothing tears at its edge."""
_PIXELS_A_STRIP = 2**20


@dataclass(frozen=True)
class Change:
    """Each is 1 x channels x rows x columns over the box, at a resolution of its own."""

    flow: Tensor
    colours: Tensor
    mask: Tensor
    """How much of `colours` is laid over the moved pixels."""
    feather: float = 0.06
    """The mask fades out over this share of the way from the box's edge to its middle."""


def changed(photo: Image.Image, box: Box, change: Change) -> Image.Image:
    """An RGB photo with the change made to its box."""
    result = photo.copy()
    result.info = {}
    left, top, right, bottom = _around(*box.grown(MARGIN).corners(), 0, photo)
    rows = max(_PIXELS_A_STRIP // max(right - left, 1), 1)
    for start in range(top, bottom if right > left else top, rows):
        strip = (left, start, right, min(start + rows, bottom))
        pixels = _painted(_moved(photo, strip, box, change.flow), strip, box, change)
        result.paste(to_pil(pixels[0]), strip)
    return result


_Strip = tuple[int, int, int, int]


def _around(x: Tensor, y: Tensor, border: int, photo: Image.Image) -> _Strip:
    left, top = (max(math.floor(axis.min()) - border, 0) for axis in (x, y))
    right, bottom = (math.ceil(axis.max()) + border for axis in (x, y))
    return left, top, min(right, photo.width), min(bottom, photo.height)


def _in_box(strip: _Strip, box: Box, step: int) -> Tensor:
    """The strip's cells of about `step` pixels, as a grid in which the box spans -1 to 1."""
    left, top, right, bottom = strip
    x = torch.linspace(left + 0.5, right - 0.5, math.ceil((right - left - 1) / step) + 1) - box.x
    y = torch.linspace(top + 0.5, bottom - 0.5, math.ceil((bottom - top - 1) / step) + 1) - box.y
    cos, sin = math.cos(math.radians(box.tilt)), math.sin(math.radians(box.tilt))
    across, down = cos * x + sin * y[:, None], cos * y[:, None] - sin * x
    return torch.stack([2 * across / box.width, 2 * down / box.height], dim=2)[None]


def _fading(grid: Tensor, start: float, end: float) -> Tensor:
    """1 inside a square that reaches to `start`, and 0 outside one that reaches to `end`."""
    share = ((end - grid.abs()) / (end - start)).clamp(0, 1)
    return (share.square() * (3 - 2 * share)).prod(3)[:, None]


def _looked_up(values: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(values, grid, "bicubic", "border", align_corners=False)


def _enlarged(values: Tensor, strip: _Strip) -> Tensor:
    shape = strip[3] - strip[1], strip[2] - strip[0]
    return F.interpolate(values, shape, mode="bilinear", align_corners=True)


def _moved(photo: Image.Image, strip: _Strip, box: Box, flow: Tensor) -> Tensor:
    grid = _in_box(strip, box, step=max(round(box.side / 96), 1))  # A flow is smooth.
    offsets = _looked_up(flow, grid) * _fading(grid, 1, MARGIN) / 2
    offsets = torch.cat(Box(0, 0, box.width, box.height, box.tilt).point(*offsets.split(1, 1)), 1)
    across, down = _enlarged(offsets, strip)[0]
    x = _mirrored(across + torch.arange(strip[0], strip[2]) + 0.5, photo.width)
    y = _mirrored(down + torch.arange(strip[1], strip[3])[:, None] + 0.5, photo.height)
    left, top, right, bottom = region = _around(x, y, 2, photo)
    pixels = to_float(torch.from_numpy(np.array(photo.crop(region)))[None])
    places = torch.stack([(x - left) / (right - left), (y - top) / (bottom - top)], dim=2)
    return _looked_up(pixels, 2 * places[None] - 1)


def folded_in(places: Tensor) -> Tensor:
    """Places beyond -1 and 1 come from a stretched mirror image of the rim. A true mirror would
    show the subject twice, and the edge's pixels alone would be streaks."""
    return places - 1.25 * (places - places.clamp(-1, 1))


def _mirrored(places: Tensor, length: int) -> Tensor:
    inside = (folded_in(2 * places / length - 1) + 1) * length / 2
    return torch.where((places < 0) | (places > length), inside.clamp(0, length), places)


def _painted(pixels: Tensor, strip: _Strip, box: Box, change: Change) -> Tensor:
    if not change.mask.any():
        return pixels
    grid = _in_box(strip, box, step=max(int(box.side / change.colours.shape[3] / 3), 1))
    mask = _looked_up(change.mask, grid).clamp(0, 1) * _fading(grid, 1 - change.feather, 1)
    layer = _enlarged(torch.cat([_looked_up(change.colours, grid), mask], dim=1), strip)
    return pixels.lerp(layer[:, :3], layer[:, 3:])
