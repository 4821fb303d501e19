"""LORD's generator: content enters at the start, and style at every layer."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.layers import (
    SLOPE,
    AdaIN,
    UpConv,
    as_images,
    channels_last,
    doublings,
    he,
    level_widths,
    perceptron,
    start_shape,
)
from unbraid.sizes import Size

_LIGHT_GAIN = 0.3


class UpsamplingHead(nn.ConvTranspose2d):
    """The last doubling, straight to RGB, so that no wide layer runs at full resolution."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 3, 4, stride=2, padding=1)
        self.weight.data.mul_(0.1)

    def forward(self, features: Tensor) -> Tensor:  # type: ignore[override]
        # Three channels leave a processor's vectors mostly empty, so 2 x 2 pixels are made at once.
        taps = self.weight.unflatten(3, (2, 2)).unflatten(2, (2, 2)).flip(2, 4)
        kernel = channels_last(taps.permute(1, 3, 5, 0, 2, 4).flatten(0, 2))
        assert self.bias is not None
        blocks = F.conv2d(features, kernel, self.bias[:, None].expand(-1, 4).flatten(), padding=1)
        return F.pixel_shuffle(blocks.contiguous(), 2)[..., 1:-1, 1:-1]


class AdaINGenerator(nn.Module):
    """With a `style_size` of 0 it has no AdaIN layers."""

    def __init__(
        self,
        size: Size,
        content_size: int,
        style_size: int,
        widths: Sequence[int],
        hidden: Sequence[int],
        full_resolution: bool,
        content_light: bool = False,
        second_convolution: bool = False,
    ) -> None:
        super().__init__()
        widths = level_widths(widths, doublings(size) + full_resolution)
        self.size = size
        self.start = start_shape(size, doublings(size))
        self.stem = nn.Sequential(
            *perceptron(content_size, *hidden, widths[0] * math.prod(self.start))
        )
        self.convolutions = nn.ModuleList(he(UpConv(*pair)) for pair in pairwise(widths))
        self.activation = nn.LeakyReLU(SLOPE, inplace=True)
        self.styles = nn.ModuleList(AdaIN(style_size, width) for width in widths[1:] if style_size)
        self.head = UpsamplingHead(widths[-1]) if not full_resolution else _wide_head(widths[-1])
        self.seconds = nn.ModuleList(
            he(nn.Conv2d(width, width, 3, padding=1))
            for width in widths[1:-1]
            if second_convolution
        )
        # The last AdaIN fixes a picture's mean colour, so a backdrop or light must enter there.
        self.light = None
        if content_light and style_size:
            self.light = nn.Linear(content_size, style_size, bias=False)
            nn.init.zeros_(self.light.weight)

    def forward(self, content: Tensor, style: Tensor | None) -> Tensor:
        start = self.stem(content).unflatten(1, (*self.start, -1))
        features = channels_last(start.permute(0, 3, 1, 2))
        for level, convolution in enumerate(self.convolutions):
            features = self.activation(convolution(features))
            if style is not None:
                if self.light is not None and level == len(self.styles) - 1:
                    style = style + _LIGHT_GAIN * self.light(content)
                features = self.styles[level](features, style)
            if level < len(self.seconds):
                features = features + self.activation(self.seconds[level](features))
        return as_images(self.head(features), self.size)


def _wide_head(width: int) -> nn.Module:
    narrow = max(width // 4, 1)
    return nn.Sequential(
        he(nn.Conv2d(width, narrow, 5, padding=2)),
        nn.LeakyReLU(SLOPE, inplace=True),
        he(nn.Conv2d(narrow, 3, 7, padding=3), gain=0.1),
    )
