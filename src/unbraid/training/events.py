"""What a run tells its callbacks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unbraid.settings import flatten


@dataclass(frozen=True)
class TrainingEvent:
    """A logged step: about fifty in a run, and at least one in every fifty steps."""

    step: int
    """Counted over all stages."""
    total: int
    stage: str
    losses: dict[str, float]
    """Weighted, and averaged since the event before."""
    images_per_second: float
    leakage: dict[str, float] | None = None
    """With `runtime.leakage_points`: `label_from_content` and `chance`."""
    preview: Image.Image | None = None
    """A swap grid, about ten times in a run."""

    def __str__(self) -> str:
        losses = ", ".join(f"{name} {value:.4g}" for name, value in self.losses.items())
        return f"step {self.step:,} of {self.total:,} ({self.stage}): {losses}"

    def measurements(self) -> dict[str, Any]:
        leakage = {"leakage": self.leakage} if self.leakage else {}
        return {"images_per_second": self.images_per_second, "losses": self.losses} | leakage


Callback = Callable[[TrainingEvent], object]


@contextmanager
def tensorboard(folder: Path, first_step: int) -> Iterator[Callback]:
    from torch.utils.tensorboard import SummaryWriter

    def log(event: TrainingEvent) -> None:
        for name, value in flatten(event.measurements()).items():
            writer.add_scalar(f"{event.stage}/{name}", value, event.step)
        if event.preview is not None:
            writer.add_image("preview", np.asarray(event.preview), event.step, dataformats="HWC")

    with SummaryWriter(str(folder), purge_step=first_step) as writer:
        yield log
