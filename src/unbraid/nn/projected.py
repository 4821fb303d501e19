"""A discriminator on frozen ImageNet features, which learns from few images."""

import math

import torch
from torch import Tensor, nn

from unbraid.nn.layers import SLOPE, per_channel
from unbraid.nn.resnet import ResNet18
from unbraid.nn.stylegan import Equalised


class PatchHead(nn.Module):
    def __init__(self, channels: int, width: int, condition_size: int) -> None:
        super().__init__()
        self.mix = Equalised(width, channels, 1, 1, gain=math.sqrt(2))
        self.convolution = Equalised(width, width, 3, 3, gain=math.sqrt(2))
        self.score = Equalised(1, width, 1, 1)
        self.projection = Equalised(width, condition_size) if condition_size else None

    def forward(self, features: Tensor, condition: Tensor | None) -> Tensor:
        hidden = nn.functional.leaky_relu(self.mix(features), SLOPE)
        hidden = nn.functional.leaky_relu(self.convolution(hidden, stride=2), SLOPE)
        scores = self.score(hidden)
        if self.projection is not None:
            agreement = hidden * per_channel(self.projection(condition), hidden)
            scores = scores + agreement.sum(1, keepdim=True) / math.sqrt(hidden.shape[1])
        return scores.float().mean((2, 3))


class ProjectedDiscriminator(nn.Module):
    """One small head for each stage of a ResNet-18, each giving a score of its own."""

    def __init__(self, stages: int, width: int, condition_size: int) -> None:
        super().__init__()
        self.backbone = ResNet18(stages=stages).load_imagenet()
        self.heads = nn.ModuleList(
            PatchHead(channels, width, condition_size) for channels in self.backbone.widths[1:]
        )

    def view(self, images: Tensor) -> list[Tensor]:
        """What the trained layers take as input."""
        return self.backbone(images)[1:]

    def forward(self, view: list[Tensor], condition: Tensor | None) -> Tensor:
        scores = [head(maps, condition) for head, maps in zip(self.heads, view, strict=True)]
        return torch.cat(scores, dim=1)
