"""Whatever a run is training, and saving and restoring it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Generic, TypeVar

import torch
from torch import Tensor

from unbraid.console import say
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.hardware import place
from unbraid.methods.base import Trainable
from unbraid.migrations import current_checkpoint
from unbraid.storage import part, read_tensors, same_shapes, under, write_tensors
from unbraid.training.config import RunConfig
from unbraid.training.folder import RunFolder
from unbraid.training.ranks import Ranks
from unbraid.training.stepper import Stepper

T = TypeVar("T", bound=Trainable)


class RunState(ABC, Generic[T]):
    def __init__(
        self, folder: RunFolder, config: RunConfig, method: T, data: ImageSet, device: torch.device
    ) -> None:
        self.folder, self.config, self.data, self.device = folder, config, data, device
        self.method = place(method, device)
        self.step = self.saved_step = 0
        self.replayed = 0
        self.spent = 0.0
        """Seconds of a timed round, up to its last checkpoint."""
        self.saved_optimisers: dict[str, Tensor] = {}

    def open(self, ranks: Ranks) -> None:
        """Go to the checkpoint, or write the first one. The other ranks start from the leader's."""
        folder, config = self.folder, self.config
        if ranks.leads and (folder.checkpoint.exists() or folder.model.exists()):
            self.restore()
            folder.write_config(config)
            say(f"Resuming at step {self.step:,} of {config.total:,}.")
            if self.step == config.total:
                self.export()
        elif ranks.leads:
            folder.write_config(config)
            self.begin()
            self.save(None)
        own = config.data_fingerprint, config.rounds
        expected = ranks.leaders((self.step, own))
        if not ranks.leads and folder.checkpoint.exists():
            self.restore()
        if ranks.any((self.step, own) != expected or not folder.checkpoint.exists()):
            raise UnbraidError(
                "The ranks do not all see the same data and run folder. Put both on a file "
                "system that every machine shares, at the same paths."
            )

    def begin(self) -> None:
        """Whatever a new run does before its first checkpoint."""

    def restore(self) -> None:
        tensors, facts = read_tensors(self.folder.checkpoint)
        self._fill(self.learned(), part("method", current_checkpoint(tensors)))
        self.saved_optimisers = part("optimisers", tensors)
        self.step = self.saved_step = facts["step"]
        self.spent = facts.get("seconds", 0.0)

    def restore_optimisers(self, stepper: Stepper) -> None:
        self._fill(stepper.tensors(), self.saved_optimisers)
        self.saved_optimisers = {}

    def save(self, stepper: Stepper | None) -> None:
        """Write the checkpoint, then the model. Without `stepper`, the run is between stages."""
        tensors = under("method", self.learned())
        tensors |= under("optimisers", stepper.tensors() if stepper else {})
        for name, tensor in tensors.items():
            if not tensor.isfinite().all():
                raise self.diverged(f"The weights ({name.partition('.')[2]}) are")
        facts: dict[str, float] = {"step": self.step}
        if self.config.pacing:  # The clock's revisions, before the steps that follow them.
            self.folder.write_config(self.config)
            facts |= {"seconds": self.spent} if self.step < self.config.total else {}
        write_tensors(self.folder.checkpoint, tensors, **facts)
        self.saved_step = self.step
        self.export()

    @abstractmethod
    def export(self) -> None:
        """Write the model folder."""

    @abstractmethod
    def preview(self, images: Tensor) -> Tensor:
        """A picture of what the networks make of some images."""

    def diverged(self, subject: str) -> UnbraidError:
        return UnbraidError(
            f"{subject} not finite at step {self.step:,}, so training has stopped. "
            f"{self.folder.path} keeps the last good checkpoint, of step {self.saved_step:,}. "
            "Train into another --out with lower rates or loss weights, or with "
            "--set runtime.precision=fp32; --from can start from this run."
        )

    def learned(self) -> dict[str, Tensor]:
        """All but the pretrained weights, which `build` loads."""
        frozen = {name for name, p in self.method.named_parameters() if not p.requires_grad}
        return {name: t for name, t in self.method.state_dict().items() if name not in frozen}

    def _fill(self, targets: Mapping[str, Tensor], saved: Mapping[str, Tensor]) -> None:
        if not same_shapes(targets, saved):
            raise UnbraidError(
                f"{self.folder.checkpoint} does not match {self.folder.config}: one of them is "
                "damaged, or from another run. Restore both from a copy."
            )
        for name, target in targets.items():
            target.copy_(saved[name])
