"""What a method hands to the training loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from unbraid.codes import Codes

Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    indices: Tensor
    """Positions in the training set."""
    images: Tensor
    labels: Tensor | None
    progress: Tensor
    """How much of the stage is done, from 0 to 1."""
    shared: dict[str, Any] = field(default_factory=dict)
    """What one update of a step leaves for the next."""


@dataclass(frozen=True, eq=False)
class Optimiser:
    """Adam on some modules, each at its own rate. Updates may share one."""

    rates: Mapping[nn.Module, float]
    betas: tuple[float, float] = (0.5, 0.999)
    final_share: float = 1.0
    """The rates fall along a cosine to this share of themselves."""


@dataclass(frozen=True)
class Update:
    """Minimise the sum of the named losses, on one step in `every`."""

    loss: Callable[[Batch], Losses]
    optimiser: Optimiser
    every: int = 1


@dataclass(frozen=True)
class Stage:
    name: str
    epoch: NDArray[np.int64]
    """The images of one pass, which may leave some out and repeat others."""
    batch_size: int
    updates: list[Update]
    on_start: Callable[[], object] | None = None
    after_step: Callable[[], object] | None = None
    codes: Callable[[Batch], Codes] | None = None
    """The codes that the stage is learning, where they are not yet the encoders'."""
