"""A discriminator on frozen ImageNet features, which learns from few images."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.layers import SLOPE, channels_last, per_channel
from unbraid.nn.resnet import ResNet18
from unbraid.nn.stylegan import Equalised


class PatchHead(nn.Module):
    """Scores each patch of one feature map. `examples` are real images' maps."""

    mean: Tensor
    scale: Tensor

    def __init__(self, examples: Tensor, width: int, label_size: int, content_size: int) -> None:
        super().__init__()
        deviation, mean = torch.std_mean(examples, (0, 2, 3), correction=0, keepdim=True)
        self.register_buffer("mean", mean, persistent=False)
        # The floor keeps channels that the data hardly excites from being blown up.
        scale = 1 / (deviation + 0.2 * examples.std() + 1e-6)
        self.register_buffer("scale", scale, persistent=False)
        self.mix = Equalised(width, examples.shape[1], 1, 1, gain=math.sqrt(2))
        self.convolution = Equalised(width, width, 3, 3, gain=math.sqrt(2))
        self.score = Equalised(1, width, 1, 1)
        self.projection = Equalised(width, label_size) if label_size else None
        patches = math.prod(math.ceil(side / 2) for side in examples.shape[2:])
        self.layout = Equalised(patches * width, content_size) if content_size else None
        if self.layout is not None:
            nn.init.zeros_(self.layout.weight)

    def standardise(self, features: Tensor) -> Tensor:
        return (features - self.mean.to(features.dtype)) * self.scale.to(features.dtype)

    def forward(self, features: Tensor, label: Tensor | None, content: Tensor) -> Tensor:
        hidden = F.leaky_relu(self.mix(features), SLOPE, inplace=True)
        hidden = F.leaky_relu(self.convolution(hidden, stride=2), SLOPE, inplace=True)
        expected = []
        if self.projection is not None:
            expected.append(per_channel(self.projection(label), hidden))
        if self.layout is not None:  # Content says what belongs where.
            places = self.layout(content).unflatten(1, (*hidden.shape[2:], -1))
            expected.append(places.permute(0, 3, 1, 2))
        scores = self.score(hidden)
        if expected:
            agreement = (hidden * sum(expected)).sum(1, keepdim=True)
            scores = scores + agreement / math.sqrt(hidden.shape[1])
        return scores.float().flatten(1)


def _grain(images: Tensor) -> Tensor:
    """Each block of 4 x 4 pixels, less its mean. The backbone's pooling hides a checkered grain."""
    height, width = images.shape[2:]
    grey = F.pad(images.mean(1, keepdim=True), (0, -width % 4, 0, -height % 4), value=0.5)
    blocks = F.pixel_unshuffle(grey, 4)
    return 10 * (blocks - blocks.mean(1, keepdim=True))


class ProjectedDiscriminator(nn.Module):
    """One small head for each stage of a frozen `backbone`. `examples` are some real images."""

    def __init__(
        self,
        backbone: ResNet18,
        examples: Tensor,
        width: int,
        label_size: int,
        content_size: int,
        pixels: bool = False,
    ) -> None:
        super().__init__()
        self.backbone, self.pixels = backbone.folded(), pixels
        levels = self._levels(examples)
        self.heads = nn.ModuleList(PatchHead(x, width, label_size, content_size) for x in levels)
        self.reader = None
        if content_size:
            self.reader = Equalised(content_size, levels[-1][0].numel(), gain=0.7)
            nn.init.zeros_(self.reader.weight)

    def _levels(self, images: Tensor) -> list[Tensor]:
        first, *rest = self.backbone(images)[1:]
        if self.pixels:
            first = channels_last(torch.cat([first, _grain(images).to(first.dtype)], dim=1))
        return [first, *rest]

    def read(self, view: list[Tensor]) -> Tensor:
        """Its guess at the content code."""
        assert self.reader is not None
        return self.reader(view[-1].flatten(1)).float()

    def view(self, images: Tensor) -> list[Tensor]:
        """What the trained layers take as input."""
        levels = zip(self.heads, self._levels(images), strict=True)
        return [head.standardise(maps) for head, maps in levels]  # type: ignore[operator]

    def forward(self, view: list[Tensor], label: Tensor | None, content: Tensor) -> list[Tensor]:
        """For each stage, N x patches scores."""
        return [head(maps, label, content) for head, maps in zip(self.heads, view, strict=True)]
