"""Limits on how much a code can hold."""

from pydantic import Field
from torch import Tensor

from unbraid.nn.rows import normal_like
from unbraid.settings import Settings, Share, Weight, when


def noisy(codes: Tensor, deviation: float) -> Tensor:
    return codes + deviation * normal_like(codes) if deviation else codes


def squared_norm(codes: Tensor) -> Tensor:
    """The penalty of LORD and of OverLORD's Eq. 5, averaged over the batch."""
    return codes.square().sum(1).mean()


def sampled(mean: Tensor, log_variance: Tensor) -> Tensor:
    return mean + (log_variance / 2).exp() * normal_like(mean)


def gaussian_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Nats from a standard normal, summed over dimensions and averaged over the batch."""
    return (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2


class Capacity(Settings):
    """One term of DisMo's Eq. 6, with its linear ramp."""

    weight: Weight = 1.0
    """Gamma."""
    maximum: Weight = 1.0
    """The code's mean square at the end of the ramp."""
    start: Share = 0.0
    """The share of the stage after which the ramp starts."""
    length: float = Field(default=0.1, gt=0, le=1)
    """The share of the stage that the ramp takes."""
    ceiling: bool = False
    """Penalise only a mean square above the capacity, not one below it."""

    def unused(self) -> dict[str, str]:
        return when(not self.weight, "its weight is 0", *self.all_but("weight"))

    def at(self, progress: Tensor) -> Tensor:
        return self.maximum * ((progress - self.start) / self.length).clamp(0, 1)

    def loss(self, codes: Tensor, progress: Tensor) -> Tensor:
        excess = codes.square().mean(1) - self.at(progress)
        return self.weight * (excess.relu() if self.ceiling else excess.abs()).mean()
