"""Muon (Jordan et al., 2024): a matrix moves equally far along all directions of its momentum."""

import math

import torch
from torch import Tensor

_MOMENTUM, _THINNEST, _MOST_WEIGHTS = 0.9, 8, 200_000
_DECAY = 0.5  # Without it the weights grow, and each step turns them less.
_ADAM_RMS = 0.2  # Of Adam's steps, in units of its rate.


def suits(weight: Tensor) -> bool:
    """A thin matrix gains nothing, and a large one costs more than it gains."""
    thick = weight.ndim > 1 and min(weight.shape[:2]) >= _THINNEST
    return thick and weight.numel() <= _MOST_WEIGHTS


def orthogonalised(matrix: Tensor) -> Tensor:
    """With all singular values near 1, by five steps of Newton and Schulz."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        powers = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, powers, matrix, beta=3.4445)
    return matrix


class Muon:
    """PyTorch's own takes no kernels of convolutions, nor a rate on the device."""

    def __init__(self, weight: Tensor, rate: float, bf16: bool) -> None:
        self.weight, self.rate = weight, rate
        self.kind = torch.bfloat16 if bf16 else torch.float32
        self.state = {"exp_avg": torch.zeros_like(weight)}

    @torch.no_grad()
    def step(self, factor: Tensor) -> None:
        if (gradient := self.weight.grad) is None:
            return
        momentum = self.state["exp_avg"].lerp_(gradient, 1 - _MOMENTUM)
        ahead = gradient.lerp(momentum, _MOMENTUM).movedim(1, -1)  # As it lies in memory.
        direction = orthogonalised(ahead.flatten(1).to(self.kind))
        length = self.rate * _ADAM_RMS * math.sqrt(max(direction.shape))
        self.weight.mul_(1 - _DECAY * self.rate * factor)
        self.weight.addcmul_(direction.reshape(ahead.shape).movedim(-1, 1), factor, value=-length)
        self.weight.grad = None
