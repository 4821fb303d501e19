"""What a method hands to the training loop."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.settings import Settings, Share, Weight

ONE_STEP = 1e-9
"""The share of a stage that is there only to precompute: any share above 0 gets a step."""
DETAIL = "detail"
"""The stage that stands by itself: it needs none of the others, and the codes can do without it."""
Losses = dict[str, Tensor]
Loss = Callable[["Batch"], Losses]
Precompute = Callable[[NDArray[np.int64]], object]
Chooser = Callable[[NDArray[np.int64], np.random.Generator], NDArray[np.int64]]
"""For a batch's N images, K x N others."""


@dataclass(frozen=True)
class Batch:
    indices: Tensor
    """Positions in the training set."""
    images: Tensor
    labels: Tensor | None
    progress: Tensor
    """How much of the stage is done, from 0 to 1."""
    mirrored: Tensor | None = None
    """Which images are flipped, in a stage that flips them."""
    companions: Sequence["Batch"] = ()
    """The images that the stage chose to go with these, row for row."""
    shared: dict[str, Any] = field(default_factory=dict)
    """What one update of a step leaves for the next."""


def batches_of(
    data: ImageSet, rows: NDArray[np.int64], device: torch.device, mirrored: bool = False
) -> Iterator[Batch]:
    """Chosen images outside a step, as a finished stage would see them."""
    for some in np.array_split(rows, math.ceil(len(rows) / 32)) if len(rows) else ():
        indices, images = torch.tensor(some, device=device), data.images(some).to(device)
        labels = None if data.labels is None else torch.tensor(data.labels[some], device=device)
        flags = torch.full(some.shape, mirrored, device=device)
        yield Batch(indices, images.flip(3) if mirrored else images, labels, torch.ones(()), flags)


@dataclass(frozen=True, eq=False)
class Optimiser:
    """Adam on some modules, each at its own rate. Updates may share one."""

    rates: Mapping[nn.Module, float]
    betas: tuple[float, float] = (0.5, 0.999)
    final_share: float = 1.0
    """The rates fall along a cosine to this share of themselves."""
    muon: float = 0.0
    """Above 0, Muon moves the matrices that suit it, at this multiple of their rate."""


class StageSettings(Settings):
    share: Weight = 0.0
    """The stage's relative number of steps. 0 leaves it out."""
    batch_size: int = Field(default=32, ge=2, le=8192)
    """Images a step. Lower it to save memory."""
    rate: Weight = 2e-3
    """The networks' learning rate."""
    final_share: Share = 0.02
    """Rates fall along a cosine to this share of themselves."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """Adam's first beta."""
    muon: Weight = 0.0
    """Above 0, Muon moves the smaller matrices in Adam's place, at this multiple of the rate."""

    def optimiser(self, rates: Mapping[nn.Module, float]) -> Optimiser:
        return Optimiser(rates, (self.momentum, 0.999), self.final_share, self.muon)


@dataclass(frozen=True, eq=False)
class Update:
    """Minimise the sum of the named losses, on one step in `every`."""

    loss: Loss
    optimiser: Optimiser
    every: int = 1
    second_order: bool = False
    """The loss holds a gradient, which `torch.compile` cannot differentiate again."""


@dataclass(frozen=True)
class Stage:
    name: str
    epoch: NDArray[np.int64]
    """The images of one pass, which may leave some out and repeat others."""
    batch_size: int
    updates: list[Update]
    on_start: Callable[[], object] | None = None
    precompute: Precompute | None = None
    """Looks at the given images before the first step. Budgets allow for its time."""
    companions: Chooser | None = None
    mirror: bool = False
    """Flip half of the images, at random."""
    after_step: Callable[[], object] | None = None
    on_end: Callable[[], object] | None = None
    codes: Callable[[Batch], Codes] | None = None
    """The codes that the stage is learning, where they are not yet the encoders'."""
    divisible: bool = True
    """Its losses are means over images, so ranks can share a batch. Otherwise each takes it all."""
    survey: NDArray[np.int64] | None = None
    """The images to precompute, if not all of the epoch's."""

    def surveyed(self) -> NDArray[np.int64]:
        """The images that `precompute` is given."""
        return np.unique(self.epoch) if self.survey is None else self.survey


def moving_average(
    kept: nn.Module, live: nn.Module, decay: float
) -> tuple[Callable[[], object], Callable[[], object]]:
    """A stage's `on_start` and `after_step`, by which `kept` follows its copy `live`."""
    followers = [kept.get_parameter(name) for name, _ in live.named_parameters()]
    follow = partial(get_ema_multi_avg_fn(decay), followers, list(live.parameters()), None)
    return lambda: live.load_state_dict(kept.state_dict(), strict=False), follow
