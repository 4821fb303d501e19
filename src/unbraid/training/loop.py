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
from unbraid.training.rounds import Phase, Schedule
from unbraid.training.state import RunState
from unbraid.training.stepper import Executor, StepLosses, Stepper, derive_seed


def run_stages(
    state: RunState[Any], on: Executor, shown: ImageSet, callbacks: Sequence[Callback] = ()
) -> None:
    """Take every step that is left. Previews are drawn from `shown`."""
    state.open(on.ranks)
    try:
        _take_steps(state, on, shown, list(callbacks))
    except OutOfMemory:
        if state.saved_step == 0 and on.ranks.leads:
            state.folder.discard()
        raise


def _take_steps(
    state: RunState[Any], on: Executor, shown: ImageSet, callbacks: list[Callback]
) -> None:
    config, total = state.config, state.config.total
    schedule = Schedule(config.rounds, config.eased_rounds, bool(config.start_from), state.replayed)
    with progress_bar() as bar, _stop_requests() as stop, ExitStack() as stack:
        monitor = None
        if on.ranks.leads:
            if on.runtime.tensorboard:
                board = tensorboard(state.folder.tensorboard, state.step + 1)
                callbacks.insert(0, stack.enter_context(board))
            monitor = Monitor(state, shown, bar, callbacks)
        save_at = time.monotonic() + on.runtime.checkpoint_gap(0)

        def after_step(stepper: Stepper, losses: StepLosses, done: int) -> None:
            nonlocal save_at
            stopping = on.ranks.any(stop.is_set()) and state.step < total
            if monitor is not None:
                monitor.after_step(stepper.stage, losses, done, stepper.steps)
                if (now := time.monotonic()) >= save_at or stopping or state.step == total:
                    monitor.flush(stepper.stage)
                    state.save(stepper if done < stepper.steps else None)
                    taken = time.monotonic() - now
                    save_at = now + taken + on.runtime.checkpoint_gap(taken)
            if stopping:
                on.ranks.wait()  # A launcher ends all ranks once one has ended.
                raise Interrupted(
                    f"Stopped and saved at step {state.step:,} of {total:,}. "
                    "Run the same command again to resume."
                )

        for phase in schedule.phases(state.method):
            if state.step < phase.first + phase.steps:
                with explained(phase.stage):
                    stepper = _stepper(state, phase, on)
                    for step in range(state.step - phase.first, phase.steps):
                        losses = stepper.run(step)
                        state.step += 1
                        after_step(stepper, losses, step + 1)


def _stepper(state: RunState[Any], phase: Phase, on: Executor) -> Stepper:
    """Begun, or as the checkpoint left it."""
    seed = derive_seed(state.config.seed, phase.first)
    stepper = Stepper(state.method, phase.stage, state.data, phase.steps, seed, on, phase.easing)
    if state.step > phase.first:
        state.restore_optimisers(stepper)
    else:
        stepper.begin(state.learned())
    return stepper


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Hold Ctrl-C and SIGTERM until the step ends. A second Ctrl-C does not wait."""
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    asked_at: list[float] = []

    def handle(number: int, frame: FrameType | None) -> None:
        asked_at.append(time.monotonic())
        stop.set()
        # A launcher may pass on a signal that the terminal has also sent.
        if number == signal.SIGINT and asked_at[-1] - asked_at[0] > 0.5:
            raise KeyboardInterrupt

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
