"""Fitting codes to given pictures, as latent optimisation does to the training images."""

import math
from typing import Any

import torch
from torch import Tensor

from unbraid.codes import Codes
from unbraid.losses.reconstruction import ReconstructionLoss, ReconstructionSettings
from unbraid.methods.base import Method

MOST_STEPS = 10_000
_RATE = 0.1
"""Of a code's own root mean square."""


@torch.inference_mode(False)
@torch.enable_grad()
def fitted(networks: Method[Any], start: Codes, images: Tensor, steps: int) -> Codes:
    """By pixels and edges, within the method's bottlenecks: without them, content would take all.

    Every picture gets the same noise, so its codes do not depend on the others in its batch.
    """
    limits, distance = networks.settings.bottlenecks(), ReconstructionLoss(ReconstructionSettings())
    first = {name: code.clone() for name, code in start.present().items()}
    scales = {name: code.square().mean(1, keepdim=True).sqrt() for name, code in first.items()}
    offsets = {name: torch.zeros_like(code, requires_grad=True) for name, code in first.items()}
    adam, random = torch.optim.Adam(offsets.values(), _RATE), torch.Generator().manual_seed(0)

    def present() -> Codes:
        return networks.projected(Codes(**{n: first[n] + scales[n] * offsets[n] for n in first}))

    for step in range(steps):
        codes, loss = present().present(), images.new_zeros(())
        for name, (noise, penalty) in limits.items():
            loss = loss + penalty * codes[name].square().sum()
            draw = torch.randn(codes[name].shape[1], generator=random).to(images)
            codes[name] = codes[name] + noise * draw
        errors = distance(networks.decode(Codes(**codes)), images.clone()).values()
        adam.zero_grad()
        (loss + len(images) * sum(errors)).backward(inputs=list(offsets.values()))
        adam.param_groups[0]["lr"] = _RATE * (1 + math.cos(math.pi * step / steps)) / 2
        adam.step()
    return present().map(Tensor.detach)
