"""The network that paints what no flow can give."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.filters import blurred
from unbraid.nn.layers import channels_last, he


def convolution(inputs: int, outputs: int, halves: bool = False) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, *((4, 2, 1) if halves else (3, 1, 1)))
    return nn.Sequential(he(layer), nn.SiLU())


class Painter(nn.Module):
    """A U-net that fills a hole with the given layout, in the colours around it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width, 3 * width // 2, 2 * width]
        self.down = nn.ModuleList(
            convolution(*pair, halves=True) for pair in pairwise([6, *widths])
        )
        self.middle = convolution(widths[2], widths[2])
        self.up = nn.ModuleList([convolution(widths[2], widths[1]), convolution(widths[1], width)])
        self.last = nn.Sequential(convolution(width, width), he(nn.Conv2d(width, 16, 3, 1, 1), 0.1))

    def forward(self, images: Tensor, mask: Tensor, layout: Tensor) -> Tensor:
        hole = F.interpolate((4 * mask).clamp(max=1), images.shape[2:], mode="bilinear")
        layout = F.interpolate(layout, images.shape[2:], mode="bicubic")
        # A first guess from the surroundings, so that the network adds only the structure.
        known, reach = 1 - hole, images.shape[2] // 8
        sums = F.avg_pool2d(torch.cat([images * known, known + 1e-4], dim=1), reach)
        sums = F.interpolate(sums + 0.02 * blurred(sums, 3), images.shape[2:], mode="bilinear")
        filled = images.lerp(sums[:, :3] / sums[:, 3:], hole)
        maps, skips = channels_last(torch.cat([4 * filled - 2, hole, 2 * layout], dim=1)), []
        for layer in self.down:
            maps = layer(maps)
            skips.append(maps)
        maps = self.middle(maps) + skips.pop()
        for layer in self.up:
            maps = F.interpolate(layer(maps), scale_factor=2) + skips.pop()
        colours, gain = F.pixel_shuffle(self.last(maps).float(), 2).split(3, dim=1)
        # The layout's own edges pass straight through, which keeps them sharp.
        return filled + hole * (colours / 2 + (0.15 + gain) * filled * layout[:, :1])
