"""Telling a subject's patches from the backdrop's, in images that are framed on it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid.data.boxes import cell_centres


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
