"""An encoder and a generator whose content code is a feature map, handed over flattened."""

import math
from itertools import pairwise

from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.adain import UpsamplingHead
from unbraid.nn.layers import (
    SLOPE,
    AdaIN,
    Conv,
    UpConv,
    as_images,
    channels_last,
    doublings,
    he,
    level_widths,
    normalised,
    start_shape,
)
from unbraid.settings import Settings, Width, Widths
from unbraid.sizes import Size, sides


class MapSettings(Settings):
    widths: Widths = (96, 96, 48, 32, 16)
    """Channels at 4, 8, 16... pixels. The last is repeated as needed."""
    side: int = Field(default=8, ge=2, le=64)
    """The content map's side, roughly."""
    channels: Width = 32
    """The content map's channels."""
    blocks: int = Field(default=2, ge=0, le=16)
    """Residual layers at the content map's size."""

    def levels(self, size: Size) -> list[int]:
        """The widths from the content map's size up to half of the image's."""
        count, last = max(int(math.log2(min(sides(size)) / self.side)), 1), doublings(size)
        widths = level_widths(self.widths, last)
        return [widths[max(level, 0)] for level in range(last - count, last)]


class MapEncoder(nn.Module):
    """With `normalise`, each channel loses its mean and variance, and with them the style."""

    def __init__(self, settings: MapSettings, size: Size, normalise: bool) -> None:
        super().__init__()
        widths, self.normalise = [3, *settings.levels(size)[::-1]], normalise
        self.halvings = nn.ModuleList(
            he(Conv(*pair, 3, 2, 1, bias=not normalise)) for pair in pairwise(widths)
        )
        self.head = nn.Conv2d(widths[-1], settings.channels, 3, padding=1, bias=not normalise)

    def forward(self, images: Tensor) -> Tensor:
        features = channels_last(2 * images - 1)
        for halving in self.halvings:
            features = halving(features)
            features = F.leaky_relu(normalised(features) if self.normalise else features, SLOPE)
        features = self.head(features)
        flat = (normalised(features) if self.normalise else features).permute(0, 2, 3, 1).flatten(1)
        return F.layer_norm(flat.float(), flat.shape[1:])


class MapGenerator(nn.Module):
    """LORD's generator, begun at the content map."""

    def __init__(self, settings: MapSettings, size: Size, style_size: int) -> None:
        super().__init__()
        widths = settings.levels(size)
        self.size, self.start = size, start_shape(size, len(widths))
        self.content_size = settings.channels * math.prod(self.start)
        first = widths[0]
        self.stem = he(nn.Conv2d(settings.channels, first, 3, padding=1))
        self.blocks = nn.ModuleList(
            he(nn.Conv2d(first, first, 3, padding=1)) for _ in range(settings.blocks)
        )
        self.doublings = nn.ModuleList(he(UpConv(*pair)) for pair in pairwise(widths))
        styled = [first] * settings.blocks + widths
        self.styles = nn.ModuleList(AdaIN(style_size, width) for width in styled)
        self.head = UpsamplingHead(widths[-1])

    def forward(self, content: Tensor, style: Tensor) -> Tensor:
        styles = iter(self.styles)

        def styled(features: Tensor) -> Tensor:
            return next(styles)(F.leaky_relu(features, SLOPE), style)

        start = content.unflatten(1, (*self.start, -1)).permute(0, 3, 1, 2)
        features = styled(self.stem(channels_last(start)))
        for block in self.blocks:
            features = (features + styled(block(features))) / math.sqrt(2)
        for doubling in self.doublings:
            features = styled(doubling(features))
        return as_images(self.head(features), self.size)
