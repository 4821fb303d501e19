"""Telling a subject's patches from the backdrop's, in images that are framed on it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.boxes import cell_centres
from unbraid.nn.linalg import ridge


@dataclass(frozen=True)
class Foreground:
    """The mean features on either side."""

    inner: Tensor
    outer: Tensor

    @staticmethod
    def fit(features: Tensor) -> "Foreground":
        """Two-means over all patches, from the frames' middles and their corners."""
        radius = torch.hypot(*cell_centres(*features.shape[1:3])).expand(features.shape[:3])
        subject, backdrop = radius < 0.23, radius > 0.52
        for _ in range(4):
            means = (
                features[some].sum(0) / some.sum().clamp(min=1) for some in (subject, backdrop)
            )
            found = Foreground(*means)
            subject = found(features) > 0.5
            backdrop = ~subject
        return found

    def __call__(self, features: Tensor) -> Tensor:
        """Soft masks, N x rows x columns."""
        middle, step = (self.inner + self.outer) / 2, self.inner - self.outer
        return (10 * (features - middle) @ step / (step.square().sum() + 1e-9)).sigmoid()


@dataclass(frozen=True)
class Silhouette(Foreground):
    """The foreground leaves out ears, hair and bodies. This takes them in."""

    axis: Tensor
    """Along it, patches on and next to the foreground differ from those far away."""

    @staticmethod
    def around(core: Foreground, masks: Tensor, features: Tensor) -> "Silhouette":
        """Patches far below do not count, since a body may be there."""
        masks, (_, y) = (masks > 0.5).float(), cell_centres(*masks.shape[1:])
        near, far = masks + _grown(masks, 1), (1 - _grown(masks, 2)) * (y < 0.2)
        shares = torch.stack([some.flatten() / (some.sum() + 1e-6) for some in (near, far)])
        rows, roots = features.flatten(0, 2), shares.sum(0).sqrt()[:, None]
        sides = (shares[0] - shares[1]).sign()[:, None]
        axis = ridge(roots * (rows - shares.mean(0) @ rows), roots * sides, shrinkage=3)[:, 0]
        return Silhouette(core.inner, core.outer, axis)

    def whole(self, features: Tensor) -> Tensor:
        """Soft masks. Each picture has its own threshold, since drawn ones differ from photos."""
        core, places = self(features), features @ self.axis
        high = ((places * core).sum((1, 2)) / (core.sum((1, 2)) + 1e-9))[:, None, None]
        low = places.flatten(1).quantile(0.03, dim=1)[:, None, None]
        shown = (10 * ((places - low) / (high - low).clamp(min=1e-6) - 0.45)).sigmoid()
        return torch.maximum(core, shown * _grown(core, 3))


def _grown(masks: Tensor, patches: int) -> Tensor:
    return F.max_pool2d(masks, 2 * patches + 1, 1, patches)
