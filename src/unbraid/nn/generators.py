"""Choosing and sizing a generator."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.nn.adain import AdaINGenerator
from unbraid.nn.layers import SLOPE, with_slope
from unbraid.nn.stylegan import StyleGANGenerator
from unbraid.settings import Settings, Share, Width, Widths
from unbraid.sizes import Size


class GeneratorSettings(Settings):
    kind: Literal["adain", "stylegan2"] = "adain"
    """LORD's generator, or OverLORD's."""
    widths: Widths = (96, 96, 48, 32, 16)
    """Channels at 4, 8, 16... pixels. The last is repeated as needed."""
    full_resolution: bool = False
    """Run layers at the image's own size, not only up to half of it."""
    hidden: tuple[Width, ...] = Field(default=(256,), max_length=8)
    """adain: the linear layers between the content code and the first feature map."""
    slope: Share = SLOPE
    """adain: that of the leaky ReLUs."""
    content_light: bool = False
    """adain: content also scales and shifts the last layer, so it can carry a backdrop or light."""
    second_convolution: bool = False
    """Two convolutions a level, as in OverLORD's Table 4. adain: on all levels but the last."""
    sum_outputs: bool = False
    """stylegan2: sum an RGB output from every level."""
    content_input: bool = False
    """stylegan2: content enters as the first feature map, and modulates nothing."""

    def unused(self) -> dict[str, str]:
        others = ["sum_outputs", "content_input"]
        if self.kind != "adain":
            others = ["hidden", "slope", "content_light"]
        return dict.fromkeys(others, f"generator.kind is {self.kind}")

    def build(self, size: Size, content_size: int, style_size: int) -> nn.Module:
        """A network from (content, style) to images, not yet clamped to [0, 1]."""
        if self.kind == "adain":
            network = AdaINGenerator(
                size,
                content_size,
                style_size,
                self.widths,
                self.hidden,
                self.full_resolution,
                self.content_light,
                self.second_convolution,
            )
            return with_slope(network, self.slope)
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


class StyledByRest(nn.Module):
    """A generator of `Codes`, styled by all codes but content. `codes` are their dimensions."""

    def __init__(self, settings: GeneratorSettings, size: Size, codes: Mapping[str, int]) -> None:
        super().__init__()
        content_size = codes["content"]
        self.network = settings.build(size, content_size, sum(codes.values()) - content_size)

    def forward(self, codes: Codes) -> Tensor:
        return self.network(codes.content, codes.appearance())
