"""The one training loop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from types import FrameType
from typing import Any

import torch

from unbraid.console import progress_bar
from unbraid.data.imageset import ImageSet
from unbraid.errors import Interrupted
from unbraid.extras import require_extra
from unbraid.hardware import keep_freed_memory
from unbraid.methods.stage import Stage
from unbraid.training.config import RunConfig
from unbraid.training.folder import RunFolder
from unbraid.training.memory import OutOfMemory, explained
from unbraid.training.monitor import Monitor
from unbraid.training.state import RunState
from unbraid.training.stepper import Executor, StepLosses, Stepper, derive_seed


@contextmanager
def training_in(folder: RunFolder, expected: RunConfig | None, on: Executor) -> Iterator[None]:
    """Hold the folder's lock, and leave the caller's random state as it was."""
    if on.runtime.tensorboard:
        require_extra("tensorboard")
    keep_freed_memory()
    gpus = [on.device] if on.device.type == "cuda" else []
    if gpus and on.device.index is not None:
        torch.cuda.set_device(on.device)
    on.ranks.wait()  # Until every rank has read the folder as it was.
    lock = folder.locked(expected) if on.ranks.leads else nullcontext()
    with lock, torch.random.fork_rng(gpus), torch.enable_grad():
        yield
    on.ranks.wait()  # Until the leader has written the model.


def run_stages(state: RunState[Any], on: Executor, shown: ImageSet) -> None:
    """Take every step that is left. Previews are drawn from `shown`."""
    state.open(on.ranks)
    try:
        _take_steps(state, on, shown)
    except OutOfMemory:
        if state.saved_step == 0 and on.ranks.leads:
            state.folder.discard()
        raise


def _take_steps(state: RunState[Any], on: Executor, shown: ImageSet) -> None:
    total = state.config.total
    with progress_bar() as bar, _stop_requests() as stop, ExitStack() as stack:
        monitor = None
        if on.ranks.leads:
            monitor = stack.enter_context(closing(Monitor(state, shown, bar)))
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

        for stage, first, steps in _schedule(state):
            if state.step < first + steps:
                with explained(stage):
                    stepper = _stepper(state, stage, first, steps, on)
                    for step in range(state.step - first, steps):
                        losses = stepper.run(step)
                        state.step += 1
                        after_step(stepper, losses, step + 1)


def _stepper(state: RunState[Any], stage: Stage, first: int, steps: int, on: Executor) -> Stepper:
    """Begun, or as the checkpoint left it."""
    seed = derive_seed(state.config.seed, first)
    stepper = Stepper(state.method, stage, state.data, steps, seed, on)
    if state.step > first:
        state.restore_optimisers(stepper)
    else:
        stepper.begin(state.learned())
    return stepper


def _schedule(state: RunState[Any]) -> Iterator[tuple[Stage, int, int]]:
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
