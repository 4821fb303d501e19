"""A model's networks, for use inside other PyTorch code."""

from typing import Any, Self

from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.errors import UnbraidError
from unbraid.methods.base import Method
from unbraid.nn.layers import channels_last
from unbraid.sizes import sides


class ModelModule(nn.Module):
    """Gradients flow through it, and tensors stay on their device. Its weights are the model's."""

    def __init__(self, networks: Method[Any]) -> None:
        super().__init__()
        self.networks = networks

    def encode(self, images: Tensor) -> Codes:
        """The codes of float N x 3 x H x W images in [0, 1], of the model's size."""
        width, height = sides(self.networks.size)
        if not isinstance(images, Tensor) or images.shape[1:] != (3, height, width):
            given = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
            raise UnbraidError(
                f"The module takes an N x 3 x {height} x {width} tensor, not {given}."
            )
        if not images.is_floating_point():
            raise UnbraidError(f"The module takes floats in [0, 1], not {images.dtype}.")
        return self.networks.encode(channels_last(images))

    def decode(self, codes: Codes) -> Tensor:
        """Images in [0, 1]. A code with one row is used for every image."""
        return self.networks.decode(codes.broadcast()).clamp(0, 1)

    def forward(self, images: Tensor) -> Tensor:
        """The images, drawn again from their codes."""
        return self.decode(self.encode(images))

    def train(self, mode: bool = True) -> Self:
        # Only a pretrained trunk heeds the mode, and it must keep its statistics.
        self.training = mode
        return self
