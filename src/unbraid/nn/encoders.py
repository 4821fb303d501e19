"""Networks from images to codes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.backbones import RESNET, Features
from unbraid.nn.layers import (
    SLOPE,
    Conv,
    doublings,
    end_shape,
    he,
    level_widths,
    perceptron,
    with_slope,
)
from unbraid.settings import Settings, Share, Widths
from unbraid.sizes import Size

_READS = {
    "strided": ("widths", "hidden", "full_resolution", "slope"),
    "residual": ("widths", "hidden"),
    "shallow": ("widths",),
    "imagenet": ("hidden", "view_size"),
}


class EncoderSettings(Settings):
    kind: Literal["strided", "residual", "shallow", "imagenet"] = "strided"
    """LORD's encoder, OverLORD's Table 6 or Table 7, or a frozen pretrained ResNet-18."""
    widths: Widths = (24, 48, 96, 128)
    """Channels, from the finest level to the coarsest. The last is repeated as needed."""
    full_resolution: bool = False
    """strided: begin with a 7x7 convolution at the image's own size."""
    slope: Share = SLOPE
    """strided: that of the leaky ReLUs."""
    hidden: Widths = (256,)
    """The layers before the code."""
    view_size: int = Field(default=96, ge=32, le=512)
    """imagenet: the side to which images are resized."""

    def pretrained(self) -> list[str]:
        return [RESNET.weights] if self.kind == "imagenet" else []

    def unused(self) -> dict[str, str]:
        return self.unused_by([self.kind])

    def unused_by(self, kinds: Iterable[str]) -> dict[str, str]:
        read = {"kind", *(name for kind in kinds for name in _READS[kind])}
        return dict.fromkeys(self.all_but(*read), "no encoder is of a kind that reads it")


class Encoder(nn.Module):
    """One trunk, with a linear head for each named code."""

    def __init__(self, settings: EncoderSettings, size: Size, codes: Mapping[str, int]) -> None:
        super().__init__()
        self.trunk, width = _TRUNKS[settings.kind](settings, size)
        self.heads = nn.ModuleDict({name: nn.Linear(width, codes[name]) for name in codes})

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        features = self.trunk(images)
        return {name: head(features).float() for name, head in self.heads.items()}


class Encoders(nn.ModuleList):
    """Several encoders, run as one."""

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {name: code for encoder in self for name, code in encoder(images).items()}


def build_encoders(
    settings: EncoderSettings, size: Size, codes: Mapping[str, int], one_trunk: bool
) -> Encoders:
    """One encoder for all the codes, or one for each."""
    groups = [codes] if one_trunk else [{name: codes[name]} for name in codes]
    return Encoders(Encoder(settings, size, group) for group in groups if group)


class Centre(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return 2 * images - 1


class GlobalAverage(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        flat = features.permute(0, 2, 3, 1).flatten(1, 2)
        return flat.sum(1) / flat.shape[1]


class ResidualBlock(nn.Module):
    """StarGAN v2's pre-activation block, which halves the side."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = he(nn.Conv2d(inputs, inputs, 3, padding=1))
        self.second = he(nn.Conv2d(inputs, outputs, 3, padding=1))
        same = inputs == outputs
        self.shortcut = nn.Identity() if same else nn.Conv2d(inputs, outputs, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        change = F.avg_pool2d(self.first(F.leaky_relu(features, SLOPE)), 2)
        change = self.second(F.leaky_relu(change, SLOPE))
        return (change + self.shortcut(F.avg_pool2d(features, 2))) / math.sqrt(2)


def _activated(*convolutions: nn.Conv2d) -> list[nn.Module]:
    return [layer for conv in convolutions for layer in (he(conv), nn.LeakyReLU(SLOPE, True))]


def _finish(layers: Sequence[nn.Module], *sizes: int) -> tuple[nn.Module, int]:
    return nn.Sequential(*layers, nn.Flatten(), *perceptron(*sizes)), sizes[-1]


def _strided(settings: EncoderSettings, size: Size) -> tuple[nn.Module, int]:
    widths = level_widths(settings.widths, doublings(size) + settings.full_resolution)
    stem = [nn.Conv2d(3, widths[0], 7, padding=3)] if settings.full_resolution else []
    halvings = [Conv(*pair, 4, 2, 1) for pair in pairwise(widths if stem else [3, *widths])]
    layers = [Centre(), *_activated(*stem, *halvings)]
    trunk, width = _finish(layers, widths[-1] * math.prod(end_shape(size)), *settings.hidden)
    return with_slope(trunk, settings.slope), width


def _residual(settings: EncoderSettings, size: Size) -> tuple[nn.Module, int]:
    widths = level_widths(settings.widths, doublings(size) + 1)
    layers = [
        Centre(),
        he(nn.Conv2d(3, widths[0], 3, padding=1)),
        *(ResidualBlock(*pair) for pair in pairwise(widths)),
        nn.LeakyReLU(SLOPE),
        *_activated(nn.Conv2d(widths[-1], settings.hidden[0], end_shape(size))),
    ]
    return _finish(layers, *settings.hidden)


def _shallow(settings: EncoderSettings, size: Size) -> tuple[nn.Module, int]:
    width = settings.widths[0]
    layers = [
        Centre(),
        *_activated(nn.Conv2d(3, width, 3, padding=1)),
        he(nn.Conv2d(width, width, 3, padding=1)),
        GlobalAverage(),
    ]
    return _finish(layers, width)


def _imagenet(settings: EncoderSettings, size: Size) -> tuple[nn.Module, int]:
    features = Features(RESNET, settings.view_size)
    return _finish([features], features.pooled_size, *settings.hidden)


_TRUNKS = {"strided": _strided, "residual": _residual, "shallow": _shallow, "imagenet": _imagenet}
