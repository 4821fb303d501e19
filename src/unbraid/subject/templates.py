"""What a subject looks like: the mean features at each place of its frame, for a few views."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.nn.dinov2 import PATCH, WIDTH
from unbraid.nn.layers import borders
from unbraid.nn.linalg import group_means, k_means
from unbraid.sizes import MOST_OBLONG
from unbraid.storage import part, under
from unbraid.subject.features import PatchFeatures, at_grid, grid_of
from unbraid.subject.foreground import Foreground, Silhouette

EXAMPLES = 128
_COARSE_PATCHES, _FINE_PATCHES = 16, (100, 196)
_SUBJECT_PATCHES = 40  # A subject that is small in its frame gets a finer grid.
_EXAMPLES_A_VIEW = 12
_POSITION_AXES, _MOST_PLACES = 12, 4096


@dataclass(frozen=True)
class Views:
    parts: Tensor
    """Views x rows x columns x D. A typical training image's cosines with them are about 1."""
    masks: Tensor
    """Views x rows x columns: how often the subject covers each place."""
    shares: Tensor = field(default_factory=lambda: torch.ones(1))
    """Of the images, in each view."""

    def likeness(self, features: Tensor) -> Tensor:
        """For each patch, its cosine with the most alike part of the subject."""
        return (features @ self.parts[self.masks >= self.masks.max() / 2].T).amax(-1).relu()


@dataclass(frozen=True)
class Templates:
    coarse: Views
    """Of subjects that span only a few patches."""
    fine: Views
    silhouette: Silhouette
    aspect: float
    """The frame's width over its height."""
    discovered: bool = False
    """Whether they are of uncropped photos, in which we chose the frame."""

    def tensors(self) -> dict[str, Tensor]:
        views = under("coarse", vars(self.coarse)) | under("fine", vars(self.fine))
        return views | under("silhouette", vars(self.silhouette))

    def facts(self) -> dict[str, Any]:
        return {"aspect": self.aspect, "discovered": self.discovered}

    @staticmethod
    def of(tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> "Templates":
        coarse, fine = (Views(**part(name, tensors)) for name in ("coarse", "fine"))
        for views in (coarse, fine):
            count, rows, columns = views.masks.shape
            fitting = views.parts.shape == (count, rows, columns, WIDTH) and views.shares.shape == (
                count,
            )
            if not fitting or not 0 < count * rows * columns <= _MOST_PLACES:
                raise ValueError("the templates have a wrong shape")
        silhouette = Silhouette(**part("silhouette", tensors))
        if any(axis.shape != (WIDTH,) for axis in vars(silhouette).values()):
            raise ValueError("the silhouette has a wrong shape")
        aspect = float(facts["aspect"])
        if not 1 / MOST_OBLONG <= aspect <= MOST_OBLONG:
            raise ValueError("the templates have a wrong aspect")
        return Templates(coarse, fine, silhouette, aspect, bool(facts["discovered"]))


def learn_templates(extract: PatchFeatures, images: Tensor, most_views: int = 4) -> Templates:
    """From up to `EXAMPLES` images that are framed on the subject."""
    aspect, position = images.shape[3] / images.shape[2], position_axes(extract)
    covered = float(_off_plain_backdrop(images).mean())
    patches = np.clip(_SUBJECT_PATCHES / max(covered, 1e-3), *_FINE_PATCHES)
    images = at_grid(images, *grid_of(round(patches), aspect))
    fine = extract(images)
    core = Foreground.fit(fine)
    # Features spread over a plain backdrop, but not over a cluttered one.
    masks = core(fine) * (2 * F.avg_pool2d(_off_plain_backdrop(images), PATCH)[:, 0]).clamp(max=1)
    coarse = _among_clutter(extract, at_grid(images, *grid_of(_COARSE_PATCHES, aspect)))
    small_masks = F.adaptive_avg_pool2d(masks, (coarse.shape[1], coarse.shape[2]))
    return Templates(
        _views(coarse, small_masks, most_views, position),
        _views(fine, masks, most_views, position),
        Silhouette.around(core, masks, without(position, fine)),
        aspect,
    )


def position_axes(extract: PatchFeatures) -> Tensor:
    """The directions in which features tell where a patch is, even in a picture of noise."""
    noise = torch.rand(2, 3, 14 * PATCH, 14 * PATCH, generator=torch.Generator().manual_seed(0))
    features = extract(noise).mean(0).flatten(0, 1)
    return torch.linalg.svd(features - features.mean(0), full_matrices=False).Vh[:_POSITION_AXES]


def without(axes: Tensor, features: Tensor) -> Tensor:
    return features - features @ axes.T @ axes


def _views(features: Tensor, masks: Tensor, most: int, position: Tensor) -> Views:
    """Only the subject's own patches count, so that any backdrop will do."""
    masks = masks + 1e-3
    shown = features * masks[..., None]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        view = k_means(shown.flatten(1), min(most, len(shown) // _EXAMPLES_A_VIEW + 1), 8)
    view = view.unique(return_inverse=True)[1]
    parts = group_means(shown.flatten(1), view).unflatten(1, shown.shape[1:])
    parts = F.normalize(without(position, parts), dim=-1)
    typical = ((shown * parts[view]).sum((1, 2, 3)) / masks.sum((1, 2))).median()
    covered = group_means(masks.flatten(1), view).view(parts.shape[:3])
    return Views(parts / typical.clamp(min=1e-3), covered, view.bincount() / len(view))


def _among_clutter(extract: PatchFeatures, images: Tensor) -> Tensor:
    """The features of small images that share a picture with others, on a mottled backdrop."""
    count, random = len(images), torch.Generator().manual_seed(0)
    images = images[torch.arange(count + -count % 4) % count]
    cover = _off_plain_backdrop(images)
    cover[::2] = 1
    padded = F.pad(torch.cat([images, cover], dim=1), (PATCH,) * 4)
    sheets = padded.unflatten(0, (-1, 2, 2)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
    clutter = torch.full_like(sheets[:, :3], 0.5)
    for cells, contrast in ((2, 0.25), (5, 0.15), (14, 0.1), (40, 0.04)):
        noise = torch.randn(len(sheets), 4, cells, cells, generator=random)
        noise = noise[:, :1] + noise[:, 1:] / 2
        clutter += contrast * F.interpolate(noise, sheets.shape[2:], mode="bicubic")
    features = extract(clutter.clamp(0, 1).lerp(sheets[:, :3], sheets[:, 3:]))
    tiles = features.unflatten(2, (2, -1)).unflatten(1, (2, -1)).transpose(2, 3).flatten(0, 2)
    return tiles[:count, 1:-1, 1:-1]


def _off_plain_backdrop(images: Tensor) -> Tensor:
    """0 where a pixel has the one colour of its image's border, if it has one; else 1."""
    border = borders(images)
    colour = border.median(2, keepdim=True).values
    plain = ((border - colour).abs().amax(1) < 0.05).float().mean(1) > 0.9
    differs = (((images - colour[..., None]).abs().amax(1, keepdim=True) - 0.03) / 0.08).clamp(0, 1)
    return torch.where(plain.view(-1, 1, 1, 1), differs, 1)
