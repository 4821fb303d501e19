"""The one training loop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from unbraid.console import progress_bar
from unbraid.data.imageset import ImageSet
from unbraid.errors import Interrupted
from unbraid.methods.stage import Stage
from unbraid.training.memory import explained
from unbraid.training.monitor import Monitor
from unbraid.training.state import RunState
from unbraid.training.stepper import Stepper, derive_seed


def run_stages(state: RunState, shown: ImageSet) -> None:
    """Take every step that is left. Previews are drawn from `shown`."""
    config, runtime, device = state.config, state.config.runtime, state.coder.device
    state.folder.rewind_log(state.step)
    with progress_bar() as bar, _stop_requests() as stop:
        monitor, saved_at = Monitor(state, shown, bar), time.monotonic()
        for stage, first, steps in _schedule(state):
            if state.step >= first + steps:
                continue
            with explained(stage):
                seed = derive_seed(config.seed, first)
                stepper = Stepper(state.method, stage, state.data, steps, seed, device, runtime)
                if state.step > first:
                    state.restore_optimisers(stepper)
                elif stage.on_start is not None:
                    stage.on_start()
                for done in range(state.step - first + 1, steps + 1):
                    losses = stepper.run(done - 1)
                    state.step += 1
                    monitor.after_step(stage, losses, done, steps)
                    due = time.monotonic() - saved_at >= runtime.checkpoint_seconds
                    stopping = stop.is_set() and state.step < config.total
                    if due or stopping or state.step == config.total:
                        monitor.flush(stage)
                        state.save(stepper if done < steps else None)
                        saved_at = time.monotonic()
                    if stopping:
                        raise Interrupted(
                            f"Stopped and saved at step {state.step:,} of {config.total:,}. "
                            "Run the same command again to resume."
                        )


def _schedule(state: RunState) -> Iterator[tuple[Stage, int, int]]:
    """Each stage of each round, with the steps before it and its own."""
    first = 0
    for number, steps in enumerate(state.config.rounds):
        warm = number > 0 or state.config.start_from is not None
        for stage in state.method.stages(steps, warm):
            yield stage, first, steps[stage.name]
            first += steps[stage.name]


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
