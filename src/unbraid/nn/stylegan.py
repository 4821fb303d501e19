"""StyleGAN2's generator and discriminator (OverLORD, Tables 4 and 5), without noise inputs."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.layers import (
    SLOPE,
    as_images,
    channels_last,
    convolve,
    doublings,
    end_shape,
    every_other,
    level_widths,
    per_channel,
    start_shape,
)
from unbraid.nn.rows import GROUP
from unbraid.sizes import Size

_GAIN = math.sqrt(2)


class Equalised(nn.Module):
    """Unit-variance weights that are scaled when used, so that one rate suits every layer."""

    def __init__(self, *shape: int, bias: float = 0.0, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(shape))
        self.bias = nn.Parameter(torch.full(shape[:1], bias))
        self.scale = gain / math.sqrt(math.prod(shape[1:]))

    def forward(self, features: Tensor, stride: int = 1, padding: int | None = None) -> Tensor:
        weight = self.weight * self.scale
        if weight.ndim == 2:
            return F.linear(features, weight, self.bias)
        padding = weight.shape[-1] // 2 if padding is None else padding
        return convolve(features, weight, self.bias, stride, padding)


class Blur(nn.Module):
    """The [1, 3, 3, 1] filter of UpFirDn2d."""

    kernel: Tensor

    def __init__(self, channels: int, padding: int, gain: float = 1.0) -> None:
        super().__init__()
        taps = torch.tensor([1.0, 3.0, 3.0, 1.0]) / 8
        kernel = (gain * taps[:, None] * taps).repeat(channels, 1, 1, 1)
        self.register_buffer("kernel", kernel, persistent=False)
        self.padding = padding

    def forward(self, features: Tensor) -> Tensor:
        return F.conv2d(features, self.kernel, padding=self.padding, groups=len(self.kernel))


class StyledConv(nn.Module):
    """Modulated convolution. It scales activations, not weights, so it needs no grouped form."""

    def __init__(self, inputs: int, outputs: int, latent_size: int, upsample: bool) -> None:
        super().__init__()
        self.modulation = Equalised(inputs, latent_size, bias=1.0)
        self.convolution = Equalised(outputs, inputs, 3, 3)
        self.blur = Blur(outputs, padding=1, gain=4.0) if upsample else None

    def forward(self, features: Tensor, latent: Tensor) -> Tensor:
        scales = self.modulation(latent).float()
        weight = self.convolution.weight * self.convolution.scale
        features = features * per_channel(scales, features)
        if self.blur is None:
            features = F.conv2d(features, weight, padding=1)
        else:
            kernel = channels_last(weight.transpose(0, 1))
            features = self.blur(F.conv_transpose2d(features, kernel, stride=2))
        variance = F.linear(scales.square(), weight.square().sum((2, 3))).float()
        demodulation = per_channel(_GAIN * torch.rsqrt(variance + 1e-8), features)
        bias = per_channel(_GAIN * self.convolution.bias[None], features)
        return F.leaky_relu(features * demodulation + bias, SLOPE, inplace=True)


class ToRGB(nn.Module):
    """A modulated 1x1 convolution; with `upsample`, a 4x4 transposed one that doubles the side."""

    def __init__(self, inputs: int, latent_size: int, upsample: bool) -> None:
        super().__init__()
        self.modulation = Equalised(inputs, latent_size, bias=1.0)
        side = 4 if upsample else 1
        self.convolution = Equalised(3, inputs, side, side, gain=0.5)
        self.upsample = upsample

    def forward(self, features: Tensor, latent: Tensor) -> Tensor:
        features = features * per_channel(self.modulation(latent), features)
        if not self.upsample:
            return self.convolution(features)
        kernel = channels_last(self.convolution.weight.transpose(0, 1) * self.convolution.scale)
        return F.conv_transpose2d(features, kernel, self.convolution.bias, stride=2, padding=1)


class StyleGANGenerator(nn.Module):
    """Table 4. With `content_input`, content replaces the constant and modulates nothing."""

    def __init__(
        self,
        size: Size,
        content_size: int,
        style_size: int,
        widths: Sequence[int],
        full_resolution: bool,
        second_convolution: bool,
        sum_outputs: bool,
        content_input: bool,
    ) -> None:
        super().__init__()
        widths = level_widths(widths, doublings(size) + full_resolution)
        content_input = content_input and style_size > 0
        latent_size = style_size if content_input else content_size + style_size
        self.size = size
        self.start = start_shape(size, doublings(size))
        self.constant = nn.Parameter(torch.randn(1, widths[0], *self.start))
        self.stem = Equalised(self.constant.numel(), content_size) if content_input else None
        self.levels = nn.ModuleList(
            [nn.ModuleList([StyledConv(widths[0], widths[0], latent_size, upsample=False)])]
        )
        for inputs, outputs in pairwise(widths):
            level = nn.ModuleList([StyledConv(inputs, outputs, latent_size, upsample=True)])
            if second_convolution:
                level.append(StyledConv(outputs, outputs, latent_size, upsample=False))
            self.levels.append(level)
        self.coarse_outputs = nn.ModuleList(
            ToRGB(width, latent_size, upsample=False) for width in widths[:-1] if sum_outputs
        )
        self.output = ToRGB(widths[-1], latent_size, upsample=not full_resolution)

    def forward(self, content: Tensor, style: Tensor | None) -> Tensor:
        features = self.constant.expand(content.shape[0], -1, -1, -1)
        if self.stem is not None and style is not None:
            features, latent = features + self.stem(content).view_as(features), style
        else:
            latent = content if style is None else torch.cat([content, style], dim=1)
        features = channels_last(features)
        coarse = None
        for index, level in enumerate(self.levels):
            for convolution in level.children():
                features = convolution(features, latent)
            if index < len(self.coarse_outputs):
                coarse = _add_upsampled(self.coarse_outputs[index](features, latent), coarse)
        image = _add_upsampled(self.output(features, latent), coarse)
        return as_images(image, self.size)


def _add_upsampled(image: Tensor, coarse: Tensor | None) -> Tensor:
    if coarse is None:
        return image
    return image + F.interpolate(coarse, size=image.shape[-2:], mode="bilinear")


class DownBlock(nn.Module):
    """The discriminator's residual block."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = Equalised(inputs, inputs, 3, 3, gain=_GAIN)
        self.second = Equalised(outputs, inputs, 3, 3, gain=_GAIN)
        self.shortcut = Equalised(outputs, inputs, 1, 1)
        self.blur, self.shortcut_blur = Blur(inputs, padding=2), Blur(inputs, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        shortcut = self.shortcut(every_other(self.shortcut_blur(features)))
        features = F.leaky_relu(self.first(features), SLOPE)
        features = F.leaky_relu(self.second(self.blur(features), stride=2, padding=0), SLOPE)
        return (features + shortcut) / _GAIN


def _group_deviation(features: Tensor) -> Tensor:
    """The minibatch deviation, as one more channel: how much a few neighbouring images differ."""
    group = math.gcd(len(features), GROUP)
    variance = features.float().unflatten(0, (-1, group)).var(1, correction=0)
    deviation = (variance + 1e-8).sqrt().mean((1, 2, 3))[:, None].expand(-1, group)
    return per_channel(deviation.reshape(-1, 1), features).expand_as(features[:, :1])


class StyleGANDiscriminator(nn.Module):
    """Table 5. `widths` run from the coarsest level to the finest, as the generator's do."""

    def __init__(self, size: Size, widths: Sequence[int], condition_size: int) -> None:
        super().__init__()
        widths = level_widths(widths, doublings(size) + 1)[::-1]
        last = widths[-1]
        self.stem = Equalised(widths[0], 3, 3, 3, gain=_GAIN)
        self.blocks = nn.Sequential(*(DownBlock(*pair) for pair in pairwise(widths)))
        self.convolution = Equalised(last, last + 1, 3, 3, gain=_GAIN)
        self.hidden = Equalised(last, last * math.prod(end_shape(size)), gain=_GAIN)
        self.score = Equalised(1, last)
        self.projection = Equalised(last, condition_size) if condition_size else None

    def view(self, images: Tensor) -> list[Tensor]:
        """What the trained layers take as input."""
        return [2 * images - 1]

    def forward(self, view: list[Tensor], condition: Tensor | None) -> Tensor:
        features = self.blocks(F.leaky_relu(self.stem(view[0]), SLOPE))
        features = torch.cat([features, _group_deviation(features)], dim=1)
        features = F.leaky_relu(self.convolution(features), SLOPE)
        hidden = F.leaky_relu(self.hidden(features.flatten(1)), SLOPE)
        scores = self.score(hidden)
        if self.projection is not None:
            agreement = (self.projection(condition) * hidden).sum(1, keepdim=True)
            scores = scores + agreement / math.sqrt(hidden.shape[1])
        return scores.float()
