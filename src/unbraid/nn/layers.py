"""Layers that several networks share."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.sizes import Size, sides

SLOPE = 0.2
_Layer = TypeVar("_Layer", nn.Linear, nn.Conv2d)


def he(layer: _Layer, gain: float = 1.0) -> _Layer:
    """Initialise a layer to keep the variance of leaky-ReLU activations, times `gain`."""
    nn.init.kaiming_normal_(layer.weight, a=SLOPE)
    layer.weight.data.mul_(gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def perceptron(*sizes: int) -> list[nn.Module]:
    """Linear layers, each followed by a leaky ReLU."""
    layers: list[nn.Module] = []
    for index in range(1, len(sizes)):
        layers += [he(nn.Linear(sizes[index - 1], sizes[index])), nn.LeakyReLU(SLOPE)]
    return layers


def with_slope(network: nn.Module, slope: float) -> nn.Module:
    for layer in network.modules():
        if isinstance(layer, nn.LeakyReLU):
            layer.negative_slope = slope
    return network


def critic(inputs: int, outputs: int = 1) -> nn.Module:
    """A perceptron that judges codes."""
    return nn.Sequential(*perceptron(inputs, 256, 256), nn.Linear(256, outputs))


def doublings(size: Size) -> int:
    """How often a side of 4 to 7 pixels is doubled to reach the shorter side of `size`."""
    return int(math.log2(min(sides(size)) / 4))


def start_shape(size: Size, count: int) -> tuple[int, int]:
    """The rows and columns that cover `size` once they are doubled `count` times."""
    width, height = sides(size)
    return math.ceil(height / 2**count), math.ceil(width / 2**count)


def end_shape(size: Size) -> tuple[int, int]:
    """The rows and columns that are left of `size` after all its halvings."""
    width, height = sides(size)
    return height >> doublings(size), width >> doublings(size)


def as_images(output: Tensor, size: Size) -> Tensor:
    """A generator's output, cut to `size`. Linear, since a sigmoid saturates on white backdrops."""
    width, height = sides(size)
    return 0.5 + 0.5 * output[..., :height, :width].float()


def level_widths(widths: Sequence[int], count: int) -> list[int]:
    """The first `count` widths, the last repeated as needed."""
    return [widths[min(level, len(widths) - 1)] for level in range(count)]


def channels_last(features: Tensor) -> Tensor:
    return features.contiguous(memory_format=torch.channels_last)


def per_channel(values: Tensor, like: Tensor) -> Tensor:
    """N x C values, shaped and typed to scale the feature map `like`."""
    return values[:, :, None, None].to(like.dtype)


def convolve(
    features: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int
) -> Tensor:
    """`conv2d` for maps that may have shrunk to one pixel across.

    A stride over a single pixel changes nothing, but in bf16 a CPU then leaves parts of the
    weights' gradient unwritten, so that they hold whatever was in memory.
    """
    strides = [stride if side > 1 else 1 for side in features.shape[2:]]
    return F.conv2d(features, weight, bias, strides, padding)


class Conv(nn.Conv2d):
    """A convolution through `convolve`. Use it wherever there is a stride."""

    def forward(self, features: Tensor) -> Tensor:
        return convolve(features, self.weight, self.bias, self.stride[0], int(self.padding[0]))


class BatchNorm(nn.BatchNorm2d):
    """On Apple's MPS, channels-last maps give wrong gradients, so there both are laid out anew."""

    plain_on = "mps"

    def forward(self, features: Tensor) -> Tensor:
        if features.device.type != self.plain_on:
            return super().forward(features)
        # Passing through one dimension makes the gradient contiguous too.
        return super().forward(features.contiguous()).flatten().view_as(features)


def every_other(features: Tensor) -> Tensor:
    """The stride of a 1x1 convolution, taken before it.

    PyTorch's own strided 1x1 kernel corrupts memory on CPUs when there are under 8 channels.
    """
    return channels_last(features[:, :, ::2, ::2])


class UpConv(nn.Conv2d):
    """Nearest upsampling and a 3x3 convolution, as one transposed convolution: 4/9 of the work."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3)

    def forward(self, features: Tensor) -> Tensor:
        padded = F.pad(self.weight.flip(2, 3).transpose(0, 1), (1, 1, 1, 1))
        rows = padded[:, :, 1:] + padded[:, :, :-1]
        kernel = channels_last(rows[..., 1:] + rows[..., :-1])
        return F.conv_transpose2d(features, kernel, self.bias, stride=2, padding=1)


class AdaIN(nn.Module):
    """Normalise each channel over the image, then scale and shift it by the style."""

    def __init__(self, style_size: int, channels: int) -> None:
        super().__init__()
        self.affine = nn.Linear(style_size, 2 * channels)

    def forward(self, features: Tensor, style: Tensor) -> Tensor:
        return normalised(features, *self.affine(style)[:, None].chunk(2, dim=2))


def normalised(
    features: Tensor, scale: Tensor | None = None, shift: Tensor | None = None
) -> Tensor:
    """Instance normalisation, times 1 + `scale` and plus `shift`, which are N x 1 x C."""
    if scale is None or shift is None:
        scale = shift = features.new_zeros(())
    # Sums over an N x HW x C view keep the gradients channels-last, which `mean`,
    # `instance_norm` and `group_norm` do not; they are several times slower on a CPU.
    flat = features.permute(0, 2, 3, 1).flatten(1, 2)
    styled = _Normalise.apply(flat, 1 + scale.float(), shift.to(flat.dtype))
    return styled.unflatten(1, features.shape[2:]).permute(0, 3, 1, 2)


def _over_pixels(flat: Tensor) -> Tensor:
    """The sum, which in fp16 would overflow."""
    return flat.sum(1, keepdim=True, dtype=torch.float32 if flat.dtype == torch.float16 else None)


class _Normalise(torch.autograd.Function):
    """With its gradient worked by hand, it passes over the feature map half as often."""

    @staticmethod
    def forward(context: Any, flat: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        centred = flat - (_over_pixels(flat) / flat.shape[1]).to(flat.dtype)
        variance = _over_pixels(centred * centred).float() / flat.shape[1]
        inverse = torch.rsqrt(variance + 1e-5)
        context.save_for_backward(centred, inverse, scale)
        return torch.addcmul(shift, centred, (scale * inverse).to(flat.dtype))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        centred, inverse, scale = context.saved_tensors
        gain, pixels, kind = scale * inverse, centred.shape[1], centred.dtype
        of_shift = _over_pixels(gradient)
        of_scale = _over_pixels(gradient * centred) * inverse
        of_input = torch.addcmul((gain * of_shift / -pixels).to(kind), gradient, gain.to(kind))
        of_input.addcmul_(centred, (gain * inverse * of_scale / -pixels).to(kind))
        return of_input, of_scale, of_shift


def borders(images: Tensor) -> Tensor:
    """N x 3 x K: the outermost rows and columns, one after another."""
    return torch.cat([images[:, :, 0], images[:, :, -1], images[..., 0], images[..., -1]], dim=2)
