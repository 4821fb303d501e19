"""Choosing and sizing a generator."""

from typing import Literal

from pydantic import Field
from torch import nn

from unbraid.nn.adain import AdaINGenerator
from unbraid.nn.stylegan import StyleGANGenerator
from unbraid.settings import Settings, Width, Widths


class GeneratorSettings(Settings):
    kind: Literal["adain", "stylegan2"] = "adain"
    """LORD's generator, or OverLORD's."""
    widths: Widths = (96, 96, 48, 32, 16)
    """Channels at 4, 8, 16... pixels. The last is repeated as needed."""
    full_resolution: bool = False
    """Run layers at the image's own size, not only up to half of it."""
    hidden: tuple[Width, ...] = Field(default=(256,), max_length=8)
    """adain: the linear layers between the content code and the first feature map."""
    second_convolution: bool = False
    """stylegan2: two convolutions a level, as in Table 4."""
    sum_outputs: bool = False
    """stylegan2: sum an RGB output from every level."""
    content_input: bool = False
    """stylegan2: content enters as the first feature map, and modulates nothing."""

    def build(self, size: int, content_size: int, style_size: int) -> nn.Module:
        """A network from (content, style) to images, not yet clamped to [0, 1]."""
        if self.kind == "adain":
            return AdaINGenerator(
                size, content_size, style_size, self.widths, self.hidden, self.full_resolution
            )
        return StyleGANGenerator(
            size,
            content_size,
            style_size,
            self.widths,
            self.full_resolution,
            self.second_convolution,
            self.sum_outputs,
            self.content_input,
        )
