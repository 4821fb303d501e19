"""Putting a drawn subject in front of a photo's own backdrop."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.nn.filters import blurred
from unbraid.subject.features import at_grid, grid_of
from unbraid.subject.finder import Finder

_PATCHES = 196


def on_backdrops(finder: Finder, made: Tensor, photos: Tensor) -> Tensor:
    """Both are framed on their subjects, and of one size. Where only the old subject was, the
    colours around it are spread."""
    silhouette, grid = finder.templates.silhouette, grid_of(_PATCHES, made.shape[3] / made.shape[2])
    before, after = (finder.extract(at_grid(images, *grid)) for images in (photos, made))
    # A blurred drawing is hardly seen as a subject, but it stands where the old one stood.
    middle = -F.max_pool2d(-silhouette(before), 3, 1, 1)
    old = silhouette.whole(before)[:, None]
    new = torch.maximum(silhouette.whole(after), middle)[:, None]
    seen = (1 - old) ** 4 + 1e-6
    around = blurred(F.adaptive_avg_pool2d(photos, grid) * seen, 7) / blurred(seen, 7)
    around, old, new = (
        F.interpolate(maps, made.shape[2:], mode="bilinear") for maps in (around, old, new)
    )
    return photos.lerp(around, old).lerp(made, new)
