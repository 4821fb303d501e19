"""The logistic adversarial losses, and R1."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F


def discriminator_loss(real_scores: Tensor, fake_scores: Tensor) -> Tensor:
    """OverLORD's Eq. 7, negated."""
    return F.softplus(-real_scores).mean() + F.softplus(fake_scores).mean()


def generator_loss(fake_scores: Tensor) -> Tensor:
    """The non-saturating form."""
    return F.softplus(-fake_scores).mean()


def r1_penalty(scores: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """The squared norm of the scores' gradient at real inputs, averaged over the batch."""
    gradients = torch.autograd.grad(scores.sum(), inputs, create_graph=True)
    return torch.stack([part.float().square().sum() for part in gradients]).sum() / len(scores)
