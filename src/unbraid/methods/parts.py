"""Where the parts of the subject are in some training images, by DINOv2's features.

Local contrast alone cannot align two cats: their stripes outweigh their eyes and ears.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet
from unbraid.methods.stage import Batch, batches_of
from unbraid.nn.flows import warp
from unbraid.nn.rows import flipped
from unbraid.subject.features import PatchFeatures, at_grid
from unbraid.subject.templates import position_axes, without

MOST_IMAGES = 2048
_CELLS, _CHANNELS = 10, 16


class Parts(nn.Module):
    maps: Tensor
    places: Tensor
    """Each image's row in `maps`. The last row is all zeros, for the images that have none."""

    def __init__(self, data: ImageSet) -> None:
        super().__init__()
        rows = min(len(data), MOST_IMAGES)
        self.data = data
        self.extract: PatchFeatures | None = None
        self.register_buffer("maps", torch.zeros(rows + 1, _CHANNELS, _CELLS, _CELLS).half())
        self.register_buffer("places", torch.full((len(data),), rows))

    def find(self, rows: NDArray[np.int64]) -> None:
        device = self.maps.device
        if self.extract is None:
            self.extract = PatchFeatures(device)
            self.position = position_axes(self.extract)
        batches = (at_grid(b.images, _CELLS, _CELLS) for b in batches_of(self.data, rows, device))
        features = torch.cat([without(self.position, self.extract(b)).half() for b in batches])
        # The directions in which places differ on average tell parts apart, and not individuals.
        # Left and right count alike, so that a mirrored map is that of the mirrored image.
        mean = features.mean(0, dtype=torch.float32)
        mean = (mean + mean.flip(1)).flatten(0, 1) / 2
        axes = torch.linalg.svd(mean - mean.mean(0), full_matrices=False).Vh[:_CHANNELS].T
        maps = torch.cat([(some - mean.mean(0)) @ axes for some in features.split(256)])
        self.maps[: len(rows)] = maps.permute(0, 3, 1, 2).to(self.maps)
        self.places.fill_(len(self.maps) - 1)
        self.places[rows] = torch.arange(len(rows), device=device)

    def of(self, batch: Batch) -> Tensor:
        return flipped(self.maps[self.places[batch.indices]].float(), batch.mirrored)


def mismatch(maps: Tensor, flow: Tensor) -> Tensor:
    """Less the cosine between the two halves of `maps`, once they are moved."""
    first, second = warp(maps, F.interpolate(flow, _CELLS, mode="bilinear")).chunk(2)
    return -F.cosine_similarity(first, second, eps=1e-3).mean()
