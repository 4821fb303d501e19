"""The one training loop."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from unbraid.console import progress_bar
from unbraid.data.imageset import ImageSet
from unbraid.errors import Interrupted
from unbraid.training.events import Callback, tensorboard
from unbraid.training.memory import OutOfMemory, explained
from unbraid.training.monitor import Monitor
from unbraid.training.pacing import Pacer
from unbraid.training.plan import Plan
from unbraid.training.rounds import Phase, Schedule
from unbraid.training.state import RunState
from unbraid.training.stepper import Stepper, derive_seed


def run_stages(
    state: RunState[Any], plan: Plan, shown: ImageSet, callbacks: Sequence[Callback] = ()
) -> None:
    """Take every step that is left. Previews are drawn from `shown`."""
    on, callbacks = plan.on, list(callbacks)
    state.open(on.ranks)
    try:
        with progress_bar(own_estimate=True) as bar, _stop_requests() as stop, ExitStack() as stack:
            if on.ranks.leads and on.runtime.tensorboard:
                board = tensorboard(state.folder.tensorboard, state.step + 1)
                callbacks.insert(0, stack.enter_context(board))
            monitor = Monitor(state, shown, bar, callbacks) if on.ranks.leads else None
            _Loop(state, plan, monitor, stop).run()
    except OutOfMemory:
        if state.saved_step == 0 and on.ranks.leads:
            state.folder.discard()
        raise


class _Stop(threading.Event):
    at_once = False
    """Whether all is saved, so that a signal need not wait."""


class _Loop:
    def __init__(
        self, state: RunState[Any], plan: Plan, monitor: Monitor | None, stop: _Stop
    ) -> None:
        self.state, self.plan, self.monitor, self.stop = state, plan, monitor, stop
        self.on, self.origin = plan.on, plan.started - state.spent
        self.save_at = time.monotonic() + self.on.runtime.checkpoint_gap(0)

    def run(self) -> None:
        state, config, first = self.state, self.state.config, 0
        planned = [pacing.planned for pacing in config.pacings()]
        schedule = Schedule(planned, config.eased_rounds, bool(config.start_from), state.replayed)
        for number, pacing in enumerate(config.pacings()):
            phases = schedule.phases(state.method, number)
            deadline = self.origin + (pacing.seconds or 0) - self.plan.ending
            pacer = Pacer(pacing, phases, self.plan.costs, self.on.ranks, deadline)
            for phase in phases:
                if state.step < first + pacing.steps()[phase.stage.name]:
                    with explained(phase.stage):
                        self._run_phase(phase, first, pacer)
                first += pacer.pacing.steps()[phase.stage.name]

    def _run_phase(self, phase: Phase, first: int, pacer: Pacer) -> None:
        """The run had taken `first` steps before it."""
        state, name = self.state, phase.stage.name
        seed, steps = derive_seed(state.config.seed, first), pacer.pacing.steps()[name]
        stepper = Stepper(state.method, phase.stage, state.data, steps, seed, self.on, phase.easing)
        self._share_cores(pacer)
        if state.step > first:
            state.restore_optimisers(stepper)
        else:
            self._begin(stepper)
        pacer.enter(phase, done := state.step - first)
        while done < pacer.pacing.steps()[name]:
            if done:  # The first step goes with the survey before it.
                self._share_cores(pacer)
            losses = stepper.run(done, pacer.pacing.progress(name, done + 0.5))
            state.step, done = state.step + 1, done + 1
            pacer.after_step(done)
            if pacer.pacing.seconds is not None and pacer.pacing is not state.config.pacing[-1]:
                state.config = state.config.paced([*state.config.pacing[:-1], pacer.pacing])
            steps = pacer.pacing.steps()[name]
            if done >= steps and phase.stage.on_end is not None:
                phase.stage.on_end()
            if self.monitor is not None:
                self.monitor.after_step(phase.stage, losses, done, steps, pacer.seconds_left())
            self._save_if_due(stepper, done < steps)

    def _share_cores(self, pacer: Pacer) -> None:
        if self.on.cores is not None:
            pacer.share_cores(self.state.step, self.on.cores)

    def _begin(self, stepper: Stepper) -> None:
        """A survey can be long and has no steps to stop between, so the run is saved before it."""
        if stepper.stage.precompute is None:
            return stepper.begin(self.state.learned())
        if self.on.ranks.leads and self.state.saved_step < self.state.step:
            self._save(None)
        self.on.ranks.wait()
        try:
            self.stop.at_once = True
            if self.stop.is_set():
                raise KeyboardInterrupt
            stepper.begin(self.state.learned())
        except KeyboardInterrupt:
            raise self._stopped() from None
        finally:
            self.stop.at_once = False

    def _save_if_due(self, stepper: Stepper, within_stage: bool) -> None:
        finished = self.state.step == self.state.config.total
        stopping = self.on.ranks.any(self.stop.is_set()) and not finished
        if self.monitor is not None and (time.monotonic() >= self.save_at or stopping or finished):
            self.monitor.flush(stepper.stage)
            self._save(stepper if within_stage else None)
        if stopping:
            self.on.ranks.wait()  # A launcher ends all ranks once one has ended.
            raise self._stopped()

    def _save(self, stepper: Stepper | None) -> None:
        start = time.monotonic()
        self.state.spent = start - self.origin
        self.state.save(stepper)
        taken = time.monotonic() - start
        self.save_at = start + taken + self.on.runtime.checkpoint_gap(taken)

    def _stopped(self) -> Interrupted:
        return Interrupted(
            f"Stopped and saved at step {self.state.step:,} of {self.state.config.total:,}. "
            "Run the same command again to resume."
        )


@contextmanager
def _stop_requests() -> Iterator[_Stop]:
    """Hold Ctrl-C and SIGTERM until the step ends. A second Ctrl-C does not wait."""
    stop = _Stop()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    asked_at: list[float] = []

    def handle(number: int, frame: FrameType | None) -> None:
        asked_at.append(time.monotonic())
        stop.set()
        # A launcher may pass on a signal that the terminal has also sent.
        if stop.at_once or (number == signal.SIGINT and asked_at[-1] - asked_at[0] > 0.5):
            raise KeyboardInterrupt

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
