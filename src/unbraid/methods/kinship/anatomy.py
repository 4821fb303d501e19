"""What DINOv2 sees in the training images: the subject, its parts, and the clutter around it."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.methods.stage import Batch
from unbraid.nn.dinov2 import PATCH
from unbraid.nn.filters import ramp
from unbraid.nn.linalg import whitening
from unbraid.nn.rows import flipped
from unbraid.subject.features import PatchFeatures, at_grid, grid_of
from unbraid.subject.foreground import Foreground

VIEW_SIZE = 112
_FITTED_BATCHES, _PARTS = 8, 16
_CELLS, _CALM, _BUSY = 8, 0.01, 0.025


class Seen(NamedTuple):
    """Of N images, on the CPU."""

    masks: Tensor
    looks: Tensor
    """The mean features on the subject."""
    parts: Tensor
    """Which part of the subject lies at each place."""


class Observer:
    def __init__(self, view_size: int = VIEW_SIZE) -> None:
        self.patches, self.extractor = round(view_size / PATCH) ** 2, cache(PatchFeatures)

    def __call__(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Seen]]:
        """The first batches decide what is subject, and the main ways in which its parts differ."""
        rest = ((batch, self._features(batch.images)) for batch in batches)
        first = list(islice(rest, _FITTED_BATCHES))
        sample = torch.cat([features for _, features in first])
        foreground = Foreground.fit(sample)
        rows = (sample - foreground.inner) * foreground(sample)[..., None]
        axes = whitening(rows.flatten(0, 2), _PARTS, strength=0)
        for batch, features in chain(first, rest):
            masks = foreground(features)[..., None]
            parts = masks * (features - foreground.inner) @ axes
            looks = F.normalize((masks * features).sum((1, 2)))
            yield batch, Seen(masks.permute(0, 3, 1, 2), looks, parts.permute(0, 3, 1, 2))

    def _features(self, images: Tensor) -> Tensor:
        grid = grid_of(self.patches, images.shape[3] / images.shape[2])
        return self.extractor(images.device)(at_grid(images.cpu(), *grid))


class Emphasis(nn.Module):
    """How much each place of each image counts in a loss. A plain backdrop counts in full, or
    whatever was drawn on it would cost nothing."""

    weights: Tensor

    def __init__(self, images: int, clutter: float) -> None:
        super().__init__()
        self.clutter = clutter
        self.register_buffer("weights", torch.ones(images, 1, _CELLS, _CELLS).half())

    def keep(self, batch: Batch, masks: Tensor) -> None:
        masks = F.interpolate(masks, _CELLS, mode="bilinear")
        small = F.interpolate(batch.images.cpu(), 4 * _CELLS, mode="bilinear", antialias=True)
        small = F.avg_pool2d(small, 2).unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
        spread = small.std((3, 5)).mean(1, keepdim=True)
        outside = (masks < 0.1).float()
        busy = ramp((spread * outside).sum((2, 3)) / (outside.sum((2, 3)) + 1), _CALM, _BUSY)
        weights = 1 - (1 - self.clutter) * busy[..., None, None] * (1 - masks)
        self.weights[batch.indices] = weights.to(self.weights)

    def forward(self, batch: Batch) -> Tensor:
        weights = flipped(self.weights[batch.indices].float(), batch.mirrored)
        return F.interpolate(weights, batch.images.shape[2:], mode="bilinear")
