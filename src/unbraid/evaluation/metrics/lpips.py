"""LPIPS (Zhang et al. 2018), version 0.1, on VGG-16."""

from importlib.metadata import distribution

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.evaluation.metrics.score import Array
from unbraid.nn.pretrained import IMAGENET_MEAN, IMAGENET_STD, VGG16, vgg16_layers

LPIPS_BACKBONE = f"LPIPS 0.1 on timm/{VGG16}"
SMALLEST_SIDE = 16
LPIPS_BATCH = 8  # More images take longer each: the allocator no longer keeps their maps.
_STAGE_ENDS = (4, 9, 16, 23, 30)


class Lpips:
    """The `lpips` package's sum, arranged so that an image compared many times is embedded once."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = device
        self.layers = vgg16_layers(_STAGE_ENDS[-1]).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        path = distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth")
        heads = torch.load(str(path), map_location=device, weights_only=True)
        self.heads = [heads[f"lin{stage}.model.1.weight"] for stage in range(len(_STAGE_ENDS))]

    @torch.no_grad()
    def embed(self, images: Tensor) -> Tensor:
        """One vector an image, such that LPIPS is the squared distance between two."""
        features, parts = imagenet_input(images.to(self.device)), []
        for start, end, head in zip((0, *_STAGE_ENDS), _STAGE_ENDS, self.heads, strict=False):
            features = self.layers[start:end](features)
            unit = nn.functional.normalize(features, dim=1, eps=1e-10)
            weighted = unit * (head / features[0, 0].numel()).sqrt()
            parts.append(weighted.permute(0, 2, 3, 1).flatten(1))
        return torch.cat(parts, dim=1)

    def __call__(self, first: Tensor, second: Tensor) -> Array:
        pairs = zip(first.split(LPIPS_BATCH), second.split(LPIPS_BATCH), strict=True)
        return np.concatenate([between(*map(self.embed, pair)) for pair in pairs])


def between(first: Tensor, second: Tensor) -> Array:
    """LPIPS from two batches of embeddings."""
    return (first - second).square_().sum(dim=1).cpu().numpy()


def imagenet_input(images: Tensor) -> Tensor:
    mean, deviation = (images.new_tensor(v).view(3, 1, 1) for v in (IMAGENET_MEAN, IMAGENET_STD))
    return ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)
