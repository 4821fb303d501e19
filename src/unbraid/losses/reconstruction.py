"""How far a generated image is from its target: in pixels, edges and pretrained features."""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from unbraid.nn.backbones import RESNET
from unbraid.nn.layers import channels_last
from unbraid.nn.pretrained import VGG16, vgg16_layers
from unbraid.nn.rows import some
from unbraid.settings import Settings, Weight, when

_FOURTH_TAPS = {"relu4_2": 20, "relu4_3": 22}


class ReconstructionSettings(Settings):
    pixels: Weight = 1.0
    """Weight of the mean absolute error of the pixels."""
    edges: Weight = 3.0
    """Weight of that of neighbouring pixels' differences, at three scales."""
    backbone: Literal["none", "vgg16", "resnet18", "auto"] = "none"
    """The pretrained network of the perceptual loss. `auto` is ResNet-18 if it can be had."""
    perceptual: Weight = 1.0
    """Weight of the perceptual loss."""
    depth: int = Field(default=5, ge=1, le=5)
    """How many of the backbone's five levels it compares."""
    fourth_tap: Literal["relu4_2", "relu4_3"] = "relu4_3"
    """vgg16: its fourth level. The authors' programs have relu4_3."""
    share: float = Field(default=1.0, gt=0, le=1)
    """The share of each batch that it sees."""

    def pretrained(self) -> list[str]:
        return {"vgg16": [VGG16], "resnet18": [RESNET.weights]}.get(self.backbone, [])

    def unused(self) -> dict[str, str]:
        return when(self.backbone != "vgg16", "loss.backbone is not vgg16", "fourth_tap") | when(
            self.backbone == "none", "loss.backbone is none", "perceptual", "depth", "share"
        )


class VGGFeatures(nn.Module):
    def __init__(self, depth: int, fourth: str = "relu4_3") -> None:
        super().__init__()
        # relu1_2, relu2_2, relu3_2, the fourth and pool5, as LORD uses them.
        self.taps = (3, 8, 13, _FOURTH_TAPS[fourth], 30)
        self.layers = vgg16_layers(self.taps[depth - 1] + 1)

    def forward(self, images: Tensor) -> list[Tensor]:
        taps = []
        for index, layer in enumerate(self.layers):
            if isinstance(layer, nn.MaxPool2d) and min(images.shape[2:]) < 2:
                break
            images = layer(images)
            if index in self.taps:
                taps.append(images)
        return taps


def feature_distance(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    """The mean absolute difference at each level, summed."""
    levels = [_mean_size(a - b) for a, b in zip(first, second, strict=True)]
    return torch.stack(levels).sum()


def edge_distance(difference: Tensor) -> Tensor:
    """The mean size of the horizontal and vertical steps of `difference`, over three scales."""
    return (difference * _edge_slope(difference.detach(), scales=3)).sum() / 6


# A sum of absolute values equals its input times its gradient, summed. Working that gradient out
# in place is several times quicker than letting autograd do it.


def _edge_slope(difference: Tensor, scales: int) -> Tensor:
    slope = torch.zeros_like(difference)
    for dimension in (2, 3):
        signs = difference.diff(dim=dimension).sign_()
        length, weight = signs.shape[dimension], 1 / signs.numel()
        slope.narrow(dimension, 1, length).add_(signs, alpha=weight)
        slope.narrow(dimension, 0, length).sub_(signs, alpha=weight)
    if scales > 1:
        height, width = (side // 2 * 2 for side in difference.shape[2:])
        rows = difference[:, :, :height:2, :width] + difference[:, :, 1:height:2, :width]
        coarse = _edge_slope(rows[..., ::2] + rows[..., 1::2], scales - 1) / 4
        wide = torch.stack([coarse, coarse], dim=4).flatten(3)
        slope[:, :, :height, :width].unflatten(2, (-1, 2)).add_(wide[:, :, :, None])
    return slope


def _mean_size(values: Tensor) -> Tensor:
    # `sum` hands back its gradient without a copy in another memory layout; `mean` does not.
    return (values * values.detach().sign()).sum(dtype=torch.float32) / values.numel()


class ReconstructionLoss(nn.Module):
    def __init__(self, settings: ReconstructionSettings) -> None:
        super().__init__()
        self.settings = settings
        self.features: nn.Module | None = None
        if settings.backbone == "vgg16":
            self.features = VGGFeatures(settings.depth, settings.fourth_tap)
        elif settings.backbone == "resnet18":
            self.features = RESNET.load(settings.depth - 1).folded()

    def forward(
        self, output: Tensor, target: Tensor, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        settings = self.settings
        output, target = output.contiguous(), target.contiguous()  # Mixed layouts are slow.
        # The output is clamped in the end, so overshooting pure white or black is no error.
        wrong = output.detach().clamp(0, 1).sub_(target).sign_().abs_()
        error = (output - target) * (wrong if weights is None else wrong.mul_(weights))
        losses = {"pixels": settings.pixels * _mean_size(error)}
        if settings.edges:
            losses["edges"] = settings.edges * edge_distance(error)
        if self.features is not None:
            with torch.no_grad():
                wanted = self.features(channels_last(some(target, settings.share)))
            made = self.features(channels_last(some(target + error, settings.share)))
            losses["perceptual"] = settings.perceptual * feature_distance(made, wanted)
        return losses
