"""DisMo's constraints on the distribution of content codes (section 3.2)."""

import math
from typing import Literal

from torch import Tensor
from torch.nn import functional as F

Prior = Literal["instance_norm", "l2", "likelihood", "discriminator", "none"]


def project(codes: Tensor, prior: Prior) -> Tensor:
    """Apply a prior that works by normalising. The others leave the codes as they are."""
    if prior == "instance_norm":
        return F.layer_norm(codes, codes.shape[1:], eps=1e-8)
    if prior == "l2":
        # This radius gives the generator inputs of the same size as the other priors do.
        return F.normalize(codes, dim=1) * math.sqrt(codes.shape[1])
    return codes


def negative_log_likelihood(codes: Tensor) -> Tensor:
    """Eq. 4, negated, for a standard normal: the mean over codes and dimensions."""
    return 0.5 * (math.log(2 * math.pi) + codes.square().mean())
