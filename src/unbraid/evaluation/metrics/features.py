"""Features of images under a pretrained network."""

import hashlib
from collections.abc import Iterable
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet, to_bytes, to_float
from unbraid.evaluation.metrics.lpips import imagenet_input
from unbraid.evaluation.metrics.sampling import batches
from unbraid.evaluation.metrics.score import Array
from unbraid.hardware import place
from unbraid.nn.pretrained import DINOV2, INCEPTION, load_backbone
from unbraid.sizes import Size, sides


class Features:
    """Always in float32, so that a score does not depend on the processor."""

    def __init__(self, name: str, size: Size, device: torch.device | str = "cpu") -> None:
        """`size` is that of the images to come."""
        self.side = 299 if name == INCEPTION else 112 if min(sides(size)) <= 112 else 224
        self.backbone = f"timm/{name} at {self.side} px"
        self.device = torch.device(device)
        options = {"img_size": self.side} if name == DINOV2 else {}
        network = load_backbone(name, **options)
        _fold_norms(network)
        if self.device.type == "cpu":
            _convolve_linears(network)
        self.network = place(network, device)
        # On a CPU, Inception's maps of more images are too large for the allocator to keep.
        self._batch_size = 4 if name == INCEPTION and self.device.type == "cpu" else 16
        self._known: dict[bytes, Array] = {}

    def __call__(self, images: Iterable[Tensor]) -> Array:
        """One row an image of the batches, which are first rounded to 8 bits, as in a file.

        No picture goes through the network twice, whichever metric or model it comes from.
        """
        keys, waiting = [], {}
        for pixels in chain.from_iterable(map(to_bytes, images)):
            keys.append(key := hashlib.sha256(pixels.numpy().data).digest())
            if key not in self._known:
                waiting[key] = pixels
            if len(waiting) == self._batch_size:
                self._remember(waiting)
                waiting = {}
        if waiting:
            self._remember(waiting)
        return np.stack([self._known[key] for key in keys])

    def of(self, images: ImageSet, rows: Array) -> Array:
        return self(images.images(rows[part]) for part in batches(len(rows), images.size))

    @torch.no_grad()
    def _remember(self, pictures: dict[bytes, Tensor]) -> None:
        images = imagenet_input(to_float(torch.stack(list(pictures.values())).to(self.device)))
        shrinks = max(images.shape[2:]) > self.side
        resized = F.interpolate(images, (self.side, self.side), mode="bilinear", antialias=shrinks)
        self._known.update(zip(pictures, self.network(resized).cpu().numpy(), strict=True))


def _fold_norms(network: nn.Module) -> None:
    """Merge each of timm's frozen normalisations into the convolution before it."""
    for block in list(network.modules()):
        conv, norm = getattr(block, "conv", None), getattr(block, "bn", None)
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            block.conv, block.bn = nn.utils.fuse_conv_bn_eval(conv, norm), norm.act


class _Pointwise(nn.Module):
    """A linear layer on N x T x D tokens, as a 1x1 convolution. PyTorch gives those to oneDNN,
    which on AMD's processors is twice as fast as its library for matrices."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.linear = linear

    def forward(self, tokens: Tensor) -> Tensor:
        maps = tokens[:, None].permute(0, 3, 1, 2)
        return F.conv2d(maps, self.linear.weight[..., None, None], self.linear.bias)[:, :, 0].mT


def _convolve_linears(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, _Pointwise(layer))
