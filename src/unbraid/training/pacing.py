"""Following the clock: a stage's number of steps is revised while it runs."""

import time
from collections.abc import Sequence

from unbraid.training.budget import Costs
from unbraid.training.config import MOST_STEPS, Pacing
from unbraid.training.cores import Cores
from unbraid.training.ranks import Ranks
from unbraid.training.rounds import Phase

_WARM_UP_STEPS = 2
_LOOKS, _SHORTEST_GAP = 10, 0.4
"""The pace is measured after each tenth of what is left of a stage."""
_SLACK, _LEAST_SLACK = 0.04, 0.2
"""A stage that would end within this share of its time, or these seconds, is left as it is."""


class Pacer:
    """One round's stages share the time in the proportions of their plan, whatever the pace."""

    def __init__(
        self, pacing: Pacing, phases: Sequence[Phase], costs: Costs, ranks: Ranks, deadline: float
    ) -> None:
        """`deadline` is for the last step, by `time.monotonic`. It binds only a timed round."""
        self.pacing, self.phases, self.costs = pacing, list(phases), costs
        self.ranks, self.deadline = ranks, deadline
        self.slowness = 1.0
        """The present stage's seconds a step, over those that were foreseen."""

    def enter(self, phase: Phase, done: int) -> None:
        self.name, self.first = phase.stage.name, done
        self.later = [other.stage for other in self.phases[self.phases.index(phase) + 1 :]]
        self.since: tuple[float, int] | None = None
        self.done = done
        if self.pacing.seconds is not None:
            self._revise()

    def after_step(self, done: int) -> None:
        self.done, now = done, time.monotonic()
        if self.since is None:
            if done >= self.first + _WARM_UP_STEPS:
                self._watch(now, 2 * _LOOKS)
            return
        timed, due = self.pacing.seconds is not None, now >= self.next_look
        if self.ranks.any(due) if timed else due:
            pace = (now - self.since[0]) / (done - self.since[1])
            self.slowness = pace / self.costs.step(self.name)
            if timed:
                self._revise()
            self._watch(now, _LOOKS)

    def share_cores(self, step: int, cores: Cores) -> None:
        """Before that step of the run, take only the threads that other programs leave room for."""
        pacing = self.pacing
        is_open = pacing.seconds is not None and all(step > start for start, _ in pacing.threads)
        if is_open and (free := cores.free()) != pacing.threads_at(step, cores.most):
            self.pacing = pacing.model_copy(update={"threads": (*pacing.threads, (step, free))})
        cores.take(self.pacing.threads_at(step, cores.most))

    def seconds_left(self) -> float:
        """Each stage at its own cost."""
        if self.pacing.seconds is not None:
            return max(self.deadline - time.monotonic(), 0)
        steps = self.pacing.steps()
        later = sum(steps[stage.name] * self.costs.step(stage.name) for stage in self.later)
        return self._own_seconds() + self.slowness * (later + self._surveys())

    def _own_seconds(self) -> float:
        left = self.pacing.steps()[self.name] - self.done
        return left * self.slowness * self.costs.step(self.name)

    def _surveys(self) -> float:
        return sum(map(self.costs.precompute, self.later))

    def _watch(self, now: float, looks: int) -> None:
        self.since = now, self.done
        self.next_look = now + max(self._own_seconds() / looks, _SHORTEST_GAP)

    def _revise(self) -> None:
        pacing, name, cost = self.pacing, self.name, self.costs.step
        if pacing.planned[name] > 1 and pacing.is_open(name, self.done):
            own = pacing.planned[name] * cost(name) * (1 - pacing.progress(name, self.done))
            later = sum(pacing.planned[stage.name] * cost(stage.name) for stage in self.later)
            left = self.deadline - time.monotonic() - self.slowness * self._surveys()
            allowed = max(left, 0) * own / (own + later)
            if abs(self._own_seconds() - allowed) > max(_SLACK * allowed, _LEAST_SLACK):
                steps = self.done + max(round(allowed / self.slowness / cost(name)), 1)
                pacing = pacing.revised(name, self.done, min(steps, MOST_STEPS))
        self.pacing = self.ranks.leaders(pacing)
