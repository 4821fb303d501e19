"""Deciding how long each stage runs and in how many parts, before anything is written."""

import bisect
import math
import platform
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch

from unbraid.console import duration, say
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.hardware import place
from unbraid.methods.base import Trainable
from unbraid.methods.stage import Stage
from unbraid.sizes import area
from unbraid.training.budget import Costs, measure_costs, split_steps
from unbraid.training.config import MOST_STEPS, OF_A_REPEAT, Pacing, Request, RunConfig
from unbraid.training.memory import check_step_fits, explained, split_to_fit
from unbraid.training.rounds import Schedule
from unbraid.training.stepper import Executor
from unbraid.version import __version__

_LAST_SECONDS, _LAST_STEPS = 1.5, 60  # The last checkpoint and the verdict take about their sum.
_SURELY_FITS = 128 * 64 * 64  # Pixels a batch.
_FEWEST_TIMED = 400  # Steps. A shorter run ends before its time left is worth knowing.


@dataclass(frozen=True)
class Plan:
    """What the loop needs to know of this command and this machine."""

    on: Executor
    costs: Costs
    started: float
    ending: float
    """Seconds to keep for what follows the last step."""


class Planner:
    def __init__(
        self,
        build: Callable[[], Trainable],
        shares: dict[str, float],
        data: ImageSet,
        on: Executor,
        started: float,
        replayed: int = 0,
    ) -> None:
        """`build` makes a throwaway copy of what will be trained. The budget began at `started`,
        by `time.monotonic`."""
        self.build, self.shares, self.data, self.replayed = build, shares, data, replayed
        self.started, self.costs = started, Costs()
        with explained():
            self.method: Trainable | None = build()
        self.on = self._fitted(on, self.method)

    def new_run(self, request: Request, options: Iterable[str], fingerprint: str) -> RunConfig:
        if request.steps is None:
            pacings = [self._timed(request, None)]
        else:
            pacings = self._repeated(request) or [
                Pacing(planned=split_steps(count, self.shares))
                for count in request.round_steps or [request.steps]
            ]
        eased = len(pacings) if request.eased_rounds is None else request.eased_rounds
        return RunConfig(
            **dict(request.model_copy(update={"eased_rounds": eased, "pacing": ()})),
            versions={
                "unbraid": __version__,
                "torch": str(torch.__version__),
                "numpy": np.__version__,
                "python": platform.python_version(),
            },
            given=sorted(set(options) - set(OF_A_REPEAT)),
            data_path=None,
            data_fingerprint=fingerprint,
            rounds=[_announced(pacing).steps() for pacing in pacings],
        ).paced(pacings)

    def extended(self, stored: RunConfig, request: Request) -> RunConfig:
        """One more round of the stages, for the part of the new budget that is not yet spent."""
        if request.steps is None:
            pacing = self._timed(request, stored)
        elif request.steps < stored.total:
            raise _spent(f"{stored.total:,} steps")
        else:
            pacing = Pacing(planned=split_steps(request.steps - stored.total, self.shares))
        longer = {
            "eased_rounds": stored.eased_rounds + 1,
            "minutes": request.minutes,
            "earlier_minutes": (*stored.earlier_minutes, *filter(None, [stored.minutes])),
        }
        return stored.paced([*stored.pacings(), _announced(pacing)]).model_copy(update=longer)

    def ready(self, config: RunConfig) -> Plan:
        """For the first command of a run, or a later one. The throwaway copy is let go."""
        last = config.pacings()[-1]
        if not self.costs.steps and (last.seconds or sum(last.planned.values()) >= _FEWEST_TIMED):
            self._measure(len(config.rounds) > 1 or bool(config.start_from), last.seconds or 0)
        self.method = None
        return Plan(self.on, self.costs, self.started, self._ending(len(config.rounds) > 1))

    def _repeated(self, request: Request) -> list[Pacing]:
        """The clock's revisions hold only for the shares that they were made for."""
        plans = [pacing.planned for pacing in request.pacing]
        if any(split_steps(sum(plan.values()), self.shares) != plan for plan in plans):
            return []
        return [pacing.model_copy(update={"seconds": None}) for pacing in request.pacing]

    def _stages(self, method: Trainable, warm: bool = False) -> list[Stage]:
        stages = method.stages(dict.fromkeys(self.shares, len(self.data)), warm)
        return [stage for stage in stages if self.shares[stage.name]]

    def _measure(self, warm: bool, seconds: float) -> Trainable:
        assert self.method is not None
        with explained(), self.on.cores.sparing() if self.on.cores else nullcontext():
            method = place(self.method, self.on.device)
            stages = self._stages(method, warm)
            self.costs = measure_costs(method, stages, self.data, self.on, seconds)
        return method

    def _ending(self, extends: bool) -> float:
        """An extension is also compared with the model that it would replace."""
        return (1 + extends) * (_LAST_SECONDS + _LAST_STEPS * min(self.costs.steps.values() or [0]))

    def _timed(self, request: Request, earlier: RunConfig | None) -> Pacing:
        """For what is left of the budget or, without one, for the paper's epochs."""
        shares, budget = self.shares, 60 * request.minutes if request.minutes else math.inf
        method = self._measure(earlier is not None or request.start_from is not None, budget)
        if not request.minutes:
            stages = self._stages(method)
            batch = sum(shares[s.name] * s.batch_size for s in stages) / sum(shares.values())
            steps = round(method.paper_epochs * len(self.data) / batch)
            return Pacing(planned=split_steps(min(max(steps, len(shares)), MOST_STEPS), shares))

        pace = sum(shares[name] * self.costs.step(name) for name in shares) / sum(shares.values())
        had = 0 if earlier is None else 60 * (earlier.minutes or earlier.total * pace / 60)
        if budget <= had:
            raise _spent(f"{had / 60:.3g} minutes")
        budget, elapsed = budget - had, time.monotonic() - self.started
        if elapsed > budget / 2 + _LAST_SECONDS:
            say(f"Getting ready took {duration(elapsed)}. Training keeps half of the budget.")
        ending = self._ending(earlier is not None)
        left = max(budget - elapsed, budget / 2) - min(ending, budget / 4)

        def fits(steps: int) -> bool:
            rounds = [pacing.planned for pacing in (earlier.pacings() if earlier else [])]
            eased = 1 + (earlier.eased_rounds if earlier else 0)
            rounds.append(split_steps(steps, shares))
            schedule = Schedule(rounds, eased, bool(request.start_from), self.replayed)
            planned = schedule.stages(method, len(rounds) - 1) if self.costs.images else []
            surveys = sum(map(self.costs.precompute, planned))
            return surveys <= min(left - steps * pace, max(left - budget / 2, left / 4))

        # Fewer planned steps mean fewer images to survey. The clock adds steps where time is left.
        choices = range(len(shares), min(round(left / pace), MOST_STEPS) + 1)
        steps = choices.start + max(bisect.bisect(choices, False, key=lambda n: not fits(n)) - 1, 0)
        pacing = Pacing(planned=split_steps(steps, shares), seconds=elapsed + left + ending)
        return self.on.ranks.leaders(pacing)

    def _fitted(self, on: Executor, method: Trainable) -> Executor:
        """Each stage's batch must divide among the ranks, and a part of it must fit in memory."""
        stages = self._stages(method)
        parts = {stage.name: on.largest_part(stage) for stage in stages}
        if on.device.type == "cuda":
            with explained():
                method = place(method, on.device)
            return split_to_fit(on, method, self._stages(method), self.data)
        if on.device.type == "cpu" and max(parts.values()) * area(self.data.size) > _SURELY_FITS:
            for stage in self._stages(self.build().to("meta")):
                if parts[stage.name] * area(self.data.size) > _SURELY_FITS:
                    check_step_fits(stage, self.data, parts[stage.name], on.dtype)
        return on


def _announced(pacing: Pacing) -> Pacing:
    listed = ", ".join(f"{name} {steps:,}" for name, steps in pacing.steps().items() if steps)
    say(f"Steps{'' if pacing.seconds is None else ', which the clock will revise'}: {listed}.")
    return pacing


def _spent(amount: str) -> UnbraidError:
    return UnbraidError(
        f"With --extend, the budget is that of the whole run, which has had {amount} already. "
        "Give a larger one."
    )
