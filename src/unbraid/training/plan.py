"""Deciding how long each stage runs, before anything is written."""

import bisect
import math
import platform
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch

from unbraid.console import say
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.hardware import place
from unbraid.methods.base import Trainable
from unbraid.sizes import area
from unbraid.training.budget import seconds_per_precomputed_image, seconds_per_step, split_steps
from unbraid.training.config import MOST_STEPS, OF_A_REPEAT, Request, RunConfig
from unbraid.training.memory import check_step_fits, explained
from unbraid.training.rounds import Schedule
from unbraid.training.stepper import Executor
from unbraid.version import __version__

_OVERHEAD_SHARE, _OVERHEAD_SECONDS = 0.02, 5.0  # Checkpoints and previews; start-up and verdict.
_LEAST_SHARE = 0.5
_SURELY_FITS = 128 * 64 * 64  # Pixels a batch.


@dataclass(frozen=True)
class Planner:
    build: Callable[[], Trainable]
    """Makes a throwaway copy of what will be trained."""
    shares: dict[str, float]
    data: ImageSet
    on: Executor
    started: float
    """When the budget began, by `time.monotonic`."""
    replayed: int = 0

    def new_run(self, request: Request, options: Iterable[str], fingerprint: str) -> RunConfig:
        rounds = self._rounds(request, None)
        total = sum(sum(steps.values()) for steps in rounds)
        eased = len(rounds) if request.eased_rounds is None else request.eased_rounds
        return RunConfig(
            **dict(request.model_copy(update={"steps": total, "eased_rounds": eased})),
            versions={
                "unbraid": __version__,
                "torch": str(torch.__version__),
                "numpy": np.__version__,
                "python": platform.python_version(),
            },
            given=sorted(set(options) - set(OF_A_REPEAT)),
            data_path=None,
            data_fingerprint=fingerprint,
            rounds=rounds,
        )

    def extended(self, stored: RunConfig, request: Request) -> RunConfig:
        """One more round of the stages, for the part of the new budget that is not yet spent."""
        if request.steps is not None and request.steps < stored.total:
            raise _spent(f"{stored.total:,} steps")
        (steps,) = self._rounds(request, stored)
        longer = {
            "rounds": [*stored.rounds, steps],
            "eased_rounds": stored.eased_rounds + 1,
            "steps": stored.total + sum(steps.values()),
            "minutes": request.minutes,
            "earlier_minutes": (*stored.earlier_minutes, *filter(None, [stored.minutes])),
        }
        return stored.model_copy(update=longer)

    def _rounds(self, request: Request, earlier: RunConfig | None) -> list[dict[str, int]]:
        with explained():
            method = self.build()
        self._check_batches(method)
        if request.steps is not None:
            total, seconds = request.steps - (earlier.total if earlier else 0), None
        else:
            with explained():
                method = place(method, self.on.device)
            total, seconds = self.on.ranks.leaders(self._timed(method, request, earlier))
        totals = request.round_steps if request.round_steps and not earlier else [total]
        rounds = [split_steps(count, self.shares) for count in totals]
        listed = (", ".join(f"{name} {n:,}" for name, n in steps.items() if n) for steps in rounds)
        length = f" That will take about {seconds / 60:,.1f} minutes." if seconds else ""
        say(f"Steps: {'; then '.join(listed)}.{length}")
        return rounds

    def _timed(
        self, method: Trainable, request: Request, earlier: RunConfig | None
    ) -> tuple[int, float]:
        """The steps for what is left of the budget, and their seconds."""
        shares, budget = self.shares, 60 * request.minutes if request.minutes else math.inf
        warm = earlier is not None or request.start_from is not None
        stages = method.stages(dict.fromkeys(shares, len(self.data)), warm)
        precomputing = seconds_per_precomputed_image(stages)
        pace = seconds_per_step(method, stages, self.data, shares, self.on, budget)

        def seconds(steps: int) -> float:
            rounds = [*(earlier.rounds if earlier else []), split_steps(steps, shares)]
            eased = 1 + (earlier.eased_rounds if earlier else 0)
            schedule = Schedule(rounds, eased, bool(request.start_from), self.replayed)
            planned = schedule.stages(method, len(rounds) - 1) if precomputing else []
            return steps * pace + sum(
                precomputing.get(stage.name, 0) * len(np.unique(stage.epoch)) for stage in planned
            )

        if request.minutes:
            had = 0 if earlier is None else 60 * (earlier.minutes or earlier.total * pace / 60)
            if budget <= had:
                raise _spent(f"{had / 60:.3g} minutes")
            left = (budget - had) * (1 - _OVERHEAD_SHARE) - _OVERHEAD_SECONDS
            left = max(left - (time.monotonic() - self.started), _LEAST_SHARE * (budget - had))
            choices = range(len(shares), round(left / pace) + 1)
            steps = choices.start + bisect.bisect(choices, left, key=seconds) - 1
        else:
            batch = sum(shares[s.name] * s.batch_size for s in stages) / sum(shares.values())
            steps = round(method.paper_epochs * len(self.data) / batch)
        steps = min(max(steps, len(shares)), MOST_STEPS)
        return steps, seconds(steps)

    def _check_batches(self, method: Trainable) -> None:
        """Each stage's batch must divide among the ranks, and a part of it must fit in memory."""
        ones, large = dict.fromkeys(self.shares, 1), {}
        for stage in method.stages(ones, warm=False):
            if self.shares[stage.name]:
                images = max(r.stop - r.start for runs in self.on.parts(stage) for r in runs)
                if images * area(self.data.size) > _SURELY_FITS:
                    large[stage.name] = images
        if large and self.on.device.type == "cpu":
            for stage in self.build().to("meta").stages(ones, warm=False):
                if stage.name in large:
                    check_step_fits(stage, self.data, large[stage.name], self.on.bf16)


def _spent(amount: str) -> UnbraidError:
    return UnbraidError(
        f"With --extend, the budget is that of the whole run, which has had {amount} already. "
        "Give a larger one."
    )
