"""The main ways in which images' layouts differ, found before training.

With few images on varied backdrops, latent optimisation spends the content code on the backdrop
and misses the pose. The principal components of pretrained features find it: of those that change
sign in a mirror, the first is a head's yaw. Content codes are learned as offsets from them.
"""

from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from unbraid.data.imageset import ImageSet
from unbraid.methods.overlord.ridge_encoder import RidgeEncoder
from unbraid.methods.stage import batches_of
from unbraid.nn.linalg import centre_groups, leading_components
from unbraid.settings import Settings, Weight

_MOST_FITTED = 1024


class AnchorSettings(Settings):
    odd: int = Field(default=0, ge=0, le=256)
    """Components that change sign when the image is mirrored, such as yaw and roll."""
    even: int = Field(default=0, ge=0, le=256)
    """Components that do not, such as looking up or down."""
    spread: Weight = 4.0
    """The deviation of the first of each kind, against the noise on the content code."""


class Anchors(nn.Module):
    """For each image, the odd components at the start of a code and the even ones at its end."""

    codes: Tensor

    def __init__(self, settings: AnchorSettings, images: int, size: int) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("codes", torch.zeros(images, size))

    @torch.no_grad()
    def find(self, encoder: RidgeEncoder, data: ImageSet, rows: NDArray[np.int64]) -> None:
        settings, device = self.settings, self.codes.device
        layout = encoder.features.layout
        assert data.labels is not None

        def halves(some: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
            plain, flipped = (
                torch.cat([layout(b.images) for b in batches_of(data, some, device, flip)])
                for flip in (False, True)
            )
            return (plain - flipped).cpu(), (plain + flipped).cpu()

        rows = np.random.default_rng(0).permutation(rows)
        first, *later = np.split(rows, range(_MOST_FITTED, len(rows), _MOST_FITTED))
        odd, even = halves(first)
        to_odd = leading_components(odd, settings.odd)
        to_even = leading_components(_less_class_means(even, data.labels[first]), settings.even)
        parts = [(a @ to_odd, b @ to_even) for a, b in chain([(odd, even)], map(halves, later))]
        odd, even = map(torch.cat, zip(*parts, strict=True))
        gap = odd.new_zeros(len(rows), self.codes.shape[1] - settings.odd - settings.even)
        anchors = torch.cat([odd, gap, _less_class_means(even, data.labels[rows])], dim=1)
        self.codes[rows] = settings.spread * anchors.to(device)

    @torch.no_grad()
    def extend(self, encoder: RidgeEncoder, data: ImageSet, rows: NDArray[np.int64]) -> None:
        """Images that join a trained model are anchored where its encoder puts them."""
        new = rows[(self.codes[rows] == 0).all(1).cpu().numpy()]
        for batch in batches_of(data, new, self.codes.device):
            self.keep(batch.indices, encoder(batch.images)["content"])

    def keep(self, rows: Tensor | slice, content: Tensor) -> None:
        """Take the anchored dimensions of whole content codes."""
        self.codes[rows] = content
        self.codes[rows, self.settings.odd : content.shape[1] - self.settings.even] = 0


def _less_class_means(rows: Tensor, labels: NDArray[np.int64]) -> Tensor:
    return centre_groups(rows, torch.from_numpy(np.unique(labels, return_inverse=True)[1]))
