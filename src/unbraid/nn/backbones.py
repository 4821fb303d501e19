"""Frozen pretrained networks, and the features that methods take from them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.layers import channels_last
from unbraid.nn.pretrained import RESNET18, load_weights
from unbraid.nn.resnet import ResNet18
from unbraid.nn.unfilled import Unfilled

LAYOUT_CELLS = 3
_RESTORING = ContextVar("restoring", default=False)


@dataclass(frozen=True)
class Backbone:
    weights: str
    """Their name, for `require_weights`."""
    network: Callable[..., ResNet18]

    def load(self, stages: int = 4) -> ResNet18:
        """The network up to that stage, frozen, with its weights."""
        network = self.network(stages=stages)
        if not _RESTORING.get() and not next(network.parameters()).is_meta:
            load_weights(network, self.weights)
        return network.eval().requires_grad_(False)


RESNET = Backbone(RESNET18, ResNet18)


@contextmanager
def restoring() -> Iterator[None]:
    """For building a stored model, whose own file holds all weights, its backbones' too."""
    token = _RESTORING.set(True)
    try:
        with Unfilled():
            yield
    finally:
        _RESTORING.reset(token)


class Features(nn.Module):
    """What a backbone sees in images that are resized to `view_size`."""

    def __init__(self, backbone: Backbone, view_size: int) -> None:
        super().__init__()
        self.backbone, self.view_size = backbone.load(), view_size
        self.pooled_size = sum(self.backbone.widths[-2:])
        self.layout_size = self.backbone.widths[3] * LAYOUT_CELLS**2

    def maps(self, images: Tensor, stages: int = 4) -> list[Tensor]:
        view = F.interpolate(images, size=self.view_size, mode="bilinear")
        return self.backbone(channels_last(view), stages)

    def layout(self, images: Tensor) -> Tensor:
        return layout(self.maps(images, stages=3))

    def forward(self, images: Tensor) -> Tensor:
        return pooled(self.maps(images))


def pooled(maps: Sequence[Tensor]) -> Tensor:
    """What is in an image, wherever it is: the means of the last two maps."""
    means = [level.mean((2, 3)) for level in maps[-2:]]
    return torch.cat([F.layer_norm(level, level.shape[1:]) for level in means], dim=1)


def layout(maps: Sequence[Tensor]) -> Tensor:
    """Where things are: cells of the third stage's unit features, less what all cells share."""
    cells = shrunk(F.normalize(maps[3].float().sqrt(), dim=1), LAYOUT_CELLS)
    return 4 * (cells - cells.mean((2, 3), keepdim=True)).flatten(1)


def shrunk(maps: Tensor, side: int) -> Tensor:
    """Adaptive pooling, in a form that ONNX has."""
    factor = -(-max(maps.shape[2:]) // side)
    if maps.shape[2:] != (side * factor,) * 2:
        maps = F.interpolate(maps, size=side * factor, mode="bilinear")
    return F.avg_pool2d(maps, factor)
