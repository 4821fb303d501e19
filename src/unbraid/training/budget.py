"""Turning minutes or steps into each stage's number of steps."""

import statistics
import time
from collections.abc import Mapping
from typing import Any

import torch

from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.methods.base import Method
from unbraid.training.config import Runtime
from unbraid.training.memory import explained
from unbraid.training.stepper import EAGER_STEPS, Stepper

# A shared machine's speed drifts from second to second, so a long run is timed for longer.
_TIMING_SHARE, _MOST_TIMING_SECONDS = 0.025, 20.0


def split_steps(total: int, shares: Mapping[str, float]) -> dict[str, int]:
    """Whole numbers in proportion to the shares, with at least one for every share above 0."""
    steps = {name: int(share > 0) for name, share in shares.items()}
    spare, left = total - sum(steps.values()), sum(shares.values())
    if spare < 0:
        raise UnbraidError(
            f"{total} steps are too few for {sum(steps.values())} stages. Raise --steps."
        )
    for name, share in shares.items():
        if share:
            more = min(round(spare * share / left), spare)
            steps[name], spare, left = steps[name] + more, spare - more, left - share
    return steps


def seconds_per_step(
    method: Method[Any],
    data: ImageSet,
    shares: Mapping[str, float],
    device: torch.device,
    runtime: Runtime,
    budget_seconds: float,
) -> float:
    """The mean over the stages, weighted by their shares. It spoils `method`'s weights."""
    seconds, patience = 0.0, min(_TIMING_SHARE * budget_seconds, _MOST_TIMING_SECONDS)
    for stage in method.stages(dict.fromkeys(shares, len(data)), warm=False):
        if share := shares[stage.name] / sum(shares.values()):
            with explained(stage):
                stepper = Stepper(method, stage, data, 10**6, 0, device, runtime)
                seconds += share * _time(stepper, share * patience)
    return seconds


def _time(stepper: Stepper, patience: float) -> float:
    """Step 0 runs every update, and step 1 only those that run every time."""
    on_gpu = stepper.device.type != "cpu"

    def clock(step: int, repeats: int) -> float:
        start = time.perf_counter()
        losses = [stepper.run(step) for _ in range(repeats)]
        losses[-1][1].cpu()  # Waits for the device.
        return (time.perf_counter() - start) / repeats

    clock(0, EAGER_STEPS + 1 if on_gpu else 1)
    if on_gpu:
        clock(1, EAGER_STEPS + 1)
    full, plain, end = list[float](), list[float](), time.perf_counter() + patience
    while not full or time.perf_counter() < end:
        full.append(clock(0, 4 if on_gpu else 1))
        plain.append(clock(1, 8 if on_gpu else 1))
    usual, rarest = statistics.median(plain), max(u.every for u in stepper.stage.updates)
    return usual + (statistics.median(full) - usual) / rarest
