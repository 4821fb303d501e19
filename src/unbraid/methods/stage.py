"""What a method hands to the training loop."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet

Losses = dict[str, Tensor]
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
    for some in np.array_split(rows, math.ceil(len(rows) / 32)):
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


@dataclass(frozen=True, eq=False)
class Update:
    """Minimise the sum of the named losses, on one step in `every`."""

    loss: Callable[[Batch], Losses]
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
    survey: Callable[[NDArray[np.int64]], object] | None = None
    """Looks at the given images before the first step. Budgets allow for its time."""
    companions: Chooser | None = None
    mirror: bool = False
    """Flip half of the images, at random."""
    after_step: Callable[[], object] | None = None
    codes: Callable[[Batch], Codes] | None = None
    """The codes that the stage is learning, where they are not yet the encoders'."""
    divisible: bool = True
    """Its losses are means over images, so ranks can share a batch. Otherwise each takes it all."""
