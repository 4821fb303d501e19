"""What every kind of training does before its first step."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch

from unbraid.data.sources.files import Source
from unbraid.extras import require_extra
from unbraid.files import require_folder_name
from unbraid.flags import command_started
from unbraid.methods import METHODS
from unbraid.training.config import Request, RunConfig
from unbraid.training.cores import Cores
from unbraid.training.extension import complete_acceptance
from unbraid.training.folder import RunFolder
from unbraid.training.options import BUDGET, Options, as_options, differences, omissions
from unbraid.training.plan import Planner
from unbraid.training.ranks import Ranks
from unbraid.training.stepper import Executor


class Launch:
    """One command's dealings with a run folder, whose run is `stored`."""

    def __init__(self, out: Path, options: Options, device: torch.device) -> None:
        self.started = command_started() or time.monotonic()
        self.folder, self.options = RunFolder(out), options
        self.ranks, self.device = Ranks.join(device)
        self.cores = Cores() if self.device.type == "cpu" and self.ranks.count == 1 else None
        if self.ranks.leads and self.folder.accepted.exists():
            with self.folder.locked(self.folder.read_config()):
                complete_acceptance(self.folder)
        self.ranks.wait()
        self.stored = self.folder.read_config()
        if self.stored is None:
            require_folder_name(out)

    def stored_options(self) -> Options:
        """A run keeps the defaults that it began with, whatever the device or the release."""
        if self.stored is None:
            return {}
        options = as_options(self.stored)
        if self.options.get("method", self.stored.method) != self.stored.method:
            return {key: value for key, value in options.items() if not key.startswith("settings.")}
        return options

    def check_same_run(self, request: Request, fingerprint: str, extend: bool = False) -> None:
        """Fail unless the folder is free, or holds the run that is asked for."""
        if (stored := self.stored) is None:
            return
        changes = differences(stored, request, self.options.keys() - set(BUDGET))
        if not extend:
            changes += omissions(stored, self.options)
        if not changes and fingerprint != stored.data_fingerprint:
            changes.append(
                f"the data differs from {stored.data_path or 'the data in memory'} as it was "
                "then: images or labels were changed, added or removed"
            )
        if not extend and not stored.has_had(request):
            changes += differences(stored, request, BUDGET)
            if stored.method in METHODS:
                changes[-1] += " (--extend trains a finished run for longer)"
        if changes:
            raise self.folder.holds_another_run(changes)

    @contextmanager
    def holding(self, request: Request) -> Iterator[Executor]:
        """Hold the folder's lock. The caller's random state, threads and GPU stay as they were."""
        if request.runtime.tensorboard:
            require_extra("tensorboard")
        gpus = [self.device] if self.device.type == "cuda" else []
        on_gpu = torch.cuda.device(self.device) if gpus else nullcontext()
        self.ranks.wait()  # Until every rank has read the folder as it was.
        lock = self.folder.locked(self.stored) if self.ranks.leads else nullcontext()
        with lock, on_gpu, torch.random.fork_rng(gpus), torch.enable_grad():
            try:
                yield Executor(self.device, request.runtime, self.ranks, self.cores)
            finally:
                if self.cores is not None:
                    self.cores.take(self.cores.most)
        self.ranks.wait()  # Until the leader has written the model.

    def config(
        self, planner: Planner, request: Request, data: Source, fingerprint: str
    ) -> RunConfig:
        """The new run's, or the stored one's with what may change on resuming."""
        config = self.stored or planner.new_run(request, self.options, fingerprint)
        return config.moved(data, request)
