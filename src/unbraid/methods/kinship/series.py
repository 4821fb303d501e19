"""Choosing some images of a large set, so that each still has other views of its object."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unbraid.data.imageset import ImageSet, to_float
from unbraid.methods.kinship.descriptors import border_colours, histogram, off_border
from unbraid.methods.sampling import affordable_images

_STRETCHES, _STRETCH, _SIDE = 16, 256, 16
_ALIKE, _FEW_VIEWS, _VIEWS, _SERIES_A_BLOCK = 0.2, 6, 16, 4


class Series:
    """A random sample of thousands of objects holds about one view of each. But an object's files
    mostly stand together, so blocks of neighbouring files are taken instead.

    The order decides only which images are fitted, never which are paired.
    """

    def __init__(self, data: ImageSet) -> None:
        self.data = data

    @cached_property
    def length(self) -> int:
        """About how many files in a row show one object, by how far likeness in colour reaches."""
        span = min(_STRETCH, len(self.data))
        starts = np.linspace(0, len(self.data) - span, _STRETCHES).astype(np.int64)
        colours = torch.stack([self._colours(start + np.arange(span)) for start in starts])
        strangers = torch.cdist(colours, colours.roll(_STRETCHES // 2, 0)).mean()
        near = torch.cdist(colours, colours).mean(0)
        likeness = torch.stack([1 - near.diagonal(lag).mean() / strangers for lag in range(span)])
        if not likeness[1] > _ALIKE:
            return 1
        # Within series of n, likeness falls evenly to nothing at a lag of n.
        return round(float(2 * likeness[1:].clamp(min=0).cummin(0).values.sum() / likeness[1]))

    def _colours(self, rows: NDArray[np.int64]) -> Tensor:
        pixels = self.data.pixels(rows)
        stride = max(min(pixels.shape[1:3]) // _SIDE, 1)
        small = to_float(pixels[:, ::stride, ::stride]).contiguous()
        return histogram(small, off_border(small, border_colours(small)))

    def thins(self, limit: int) -> bool:
        """Whether `limit` random images would leave an object few of its views."""
        count = len(self.data)
        return limit < count and self.length > 1 and self.length * limit / count < _FEW_VIEWS

    def affordable(self, limit: int) -> NDArray[np.int64]:
        count = len(self.data)
        if not self.thins(limit):
            return affordable_images(count, None, limit)
        random = np.random.default_rng(0)
        turns = random.random(count)[np.arange(count) // (_SERIES_A_BLOCK * self.length)]
        spare = random.random(count) > _VIEWS / self.length
        return np.sort(np.argsort(turns + spare, kind="stable")[:limit])
