"""Telling from a picture's edges, in microseconds, that it is framed as the training images are."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet
from unbraid.nn.linalg import ridge

_EXAMPLES = 1024
_SIDE, _CELLS, _ORIENTATIONS = 32, 8, 6
_MISFRAMINGS, _FOLDS = 3, 4


@dataclass(frozen=True)
class Gate:
    """A linear classifier on histograms of oriented gradients (Dalal and Triggs, 2005)."""

    weights: Tensor
    limits: Tensor
    """The score that few misframed pictures reach, and the one that few training images miss."""

    def passes(self, images: Tensor, like_training: Tensor) -> Tensor:
        """Those `like_training` have the training images' very size, and the benefit of a doubt."""
        strict, lenient = self.limits
        return _histograms(images) @ self.weights >= torch.where(like_training, lenient, strict)


def learn_gate(images: ImageSet) -> Gate:
    """From framed images, against the same ones moved, scaled and turned."""
    random = torch.Generator().manual_seed(0)
    some = images.subset(np.random.default_rng(0).permutation(len(images))[:_EXAMPLES])
    small = torch.cat([_small(batch) for batch in some.batches(16)])
    versions = [small, *(_misframed(small, random) for _ in range(_MISFRAMINGS))]
    rows = torch.stack([_histograms(version) for version in versions], dim=1)
    framed = (torch.arange(len(versions)) == 0).float().expand(len(rows), -1)

    def fit(chosen: Tensor) -> Tensor:
        seen = rows[chosen].flatten(0, 1)
        return ridge(seen - seen.mean(0), framed[chosen].flatten(), shrinkage=1.0)

    # The limits come from scores of images that their classifier did not see.
    folds, scores = torch.arange(len(rows)) % _FOLDS, torch.empty(framed.shape)
    weights = [fit(folds != fold) for fold in folds.unique()]
    centre = rows.mean((0, 1))
    for fold, own in enumerate(weights):
        scores[folds == fold] = (rows[folds == fold] - centre) @ own
    mean = torch.stack(weights).mean(0)
    strict = torch.maximum(scores[:, 1:].quantile(0.998), scores[:, 0].quantile(0.1))
    return Gate(mean, torch.stack([strict, scores[:, 0].quantile(0.005)]) + centre @ mean)


def _small(images: Tensor) -> Tensor:
    grey = images.mean(1, keepdim=True)
    return F.interpolate(grey, (_SIDE, _SIDE), mode="bilinear", antialias=True)


def _histograms(images: Tensor) -> Tensor:
    down, across = torch.gradient(_small(images), dim=(2, 3))
    directions = torch.arange(_ORIENTATIONS).view(-1, 1, 1) * math.pi / _ORIENTATIONS
    along = (across * directions.cos() + down * directions.sin()) ** 2
    cells = F.avg_pool2d(along**2 / (across**2 + down**2 + 1e-6) ** 1.5, _SIDE // _CELLS).sqrt()
    # Each cell's share of its surroundings' contrast, and of the whole picture's.
    local = cells / (F.avg_pool2d(cells.mean(1, keepdim=True), 3, 1, 1) + 0.02)
    overall = cells.mean(1) / (cells.mean((1, 2, 3))[:, None, None] + 0.02)
    return torch.cat([local.flatten(1), 2 * overall.flatten(1)], dim=1)


def _misframed(images: Tensor, random: torch.Generator) -> Tensor:
    """Each image, too small, too large, aside or tilted, over a piece of another."""
    count = len(images)
    zoom, tilt, across, down, kind = torch.rand(5, count, generator=random) * 2 - 1
    away = torch.where(kind < 0, 1.0, 0.0)  # Either the scale is far off, or the place is.
    zoom = (zoom * 0.7 + away * zoom.sign() * 0.35).exp()
    across = across * 0.4 + (1 - away) * across.sign() * 0.3
    cos, sin = zoom * (tilt**5 * math.pi).cos(), zoom * (tilt**5 * math.pi).sin()
    moves = torch.stack([cos, -sin, across, sin, cos, down * 0.5], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(moves, list(images.shape), align_corners=False)
    behind = F.grid_sample(images.roll(1, 0).mT, grid / 3, "bilinear", "reflection", False)
    inside = F.grid_sample(torch.ones_like(images), grid, align_corners=False)
    return F.grid_sample(images, grid, align_corners=False) + (1 - inside) * behind
