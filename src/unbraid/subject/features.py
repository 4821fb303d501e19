"""The features in which subjects are compared."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.imageset import to_float
from unbraid.hardware import uses_bf16
from unbraid.nn.dinov2 import PATCH, Dinov2
from unbraid.nn.pretrained import DINOV2, load_weights
from unbraid.nn.unfilled import Unfilled

_PATCHES_A_BATCH = 1024


class PatchFeatures:
    """DINOv2's, of unit length, from and to the CPU."""

    def __init__(self, device: torch.device, weights: Mapping[str, Tensor] | None = None) -> None:
        """Without `weights`, the published ones are found or downloaded."""
        with Unfilled():
            network = Dinov2()
        if weights is None:
            load_weights(network, DINOV2)
        else:
            network.load_state_dict(weights)
        # A model stores them in 16 bits, and must find just what its training found.
        self.weights = {name: tensor.bfloat16() for name, tensor in network.state_dict().items()}
        network.bfloat16().requires_grad_(False)
        self.network = network.to(
            device, torch.bfloat16 if uses_bf16(device, "auto") else torch.float32
        )
        self.device = device

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """N x rows x columns x D, for images whose sides are multiples of `PATCH`."""
        count = max(_PATCHES_A_BATCH * PATCH**2 // math.prod(images.shape[2:]), 1)
        parts = [self.network(part.to(self.device)).cpu() for part in images.split(count)]
        return F.normalize(torch.cat(parts), dim=-1)


def grid_of(patches: int, aspect: float) -> tuple[int, int]:
    """The rows and columns of about that many patches, `aspect` times as wide as high."""
    rows = min(max(round(math.sqrt(patches / aspect)), 2), patches // 2)
    return rows, min(max(round(rows * aspect), 2), patches // 2)


def at_grid(images: Tensor, rows: int, columns: int) -> Tensor:
    size = rows * PATCH, columns * PATCH
    return F.interpolate(images, size, mode="bicubic", antialias=True).clamp(0, 1)


def whole_features(extract: PatchFeatures, picture: Image.Image, patches: int) -> Tensor:
    rows, columns = grid_of(patches, picture.width / picture.height)
    small = picture.resize((columns * PATCH, rows * PATCH), Image.Resampling.BICUBIC, None, 2.0)
    return extract(to_float(torch.from_numpy(np.array(small))[None]))[0]
