"""Running a method's networks."""

from typing import Any

import torch
from torch import Tensor

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.methods.base import Method
from unbraid.nn.layers import channels_last

_PIXELS_A_BATCH = 64 * 64 * 64


class Translator:
    """A method's networks, run in batches on their device, from and to the CPU."""

    def __init__(self, networks: Method[Any], device: torch.device) -> None:
        self.networks, self.device = networks, device
        self.batch_size = max(1, _PIXELS_A_BATCH // networks.size**2)

    @torch.no_grad()
    def encode(self, images: Tensor) -> Codes:
        batches = (channels_last(part.to(self.device)) for part in images.split(self.batch_size))
        return Codes.concatenate([self.networks.encode(part).map(Tensor.cpu) for part in batches])

    def encode_set(self, images: ImageSet) -> Codes:
        return Codes.concatenate([self.encode(batch) for batch in images.batches(self.batch_size)])

    @torch.no_grad()
    def decode(self, codes: Codes) -> Tensor:
        images = torch.empty(len(codes), 3, self.networks.size, self.networks.size)
        for start in range(0, len(codes), self.batch_size):
            rows = slice(start, start + self.batch_size)
            part = codes[rows].map(lambda code: code.to(self.device, torch.float32))
            images[rows] = self.networks.decode(part).clamp(0, 1).cpu()
        return images
