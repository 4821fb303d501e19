"""Turning minutes or steps into each stage's number of steps."""

import statistics
import time
from collections.abc import Mapping, Sequence

import numpy as np

from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.methods.base import Trainable
from unbraid.methods.stage import Stage
from unbraid.training.memory import explained
from unbraid.training.stepper import EAGER_STEPS, Executor, Stepper

# A shared machine's speed drifts from second to second, so a long run is timed for longer.
_TIMING_SHARE, _MOST_TIMING_SECONDS = 0.025, 20.0
_PRECOMPUTED = 256


def split_steps(total: int, shares: Mapping[str, float]) -> dict[str, int]:
    """Whole numbers in proportion to the shares, with at least one for every share above 0."""
    steps = {name: int(share > 0) for name, share in shares.items()}
    if "detail" in steps and total < sum(steps.values()):  # The codes can do without it.
        return split_steps(total, {n: s for n, s in shares.items() if n != "detail"}) | {
            "detail": 0
        }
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
    method: Trainable,
    stages: Sequence[Stage],
    data: ImageSet,
    shares: Mapping[str, float],
    on: Executor,
    budget_seconds: float,
) -> float:
    """The mean over the stages, weighted by their shares. It spoils `method`'s weights."""
    seconds, patience = 0.0, min(_TIMING_SHARE * budget_seconds, _MOST_TIMING_SECONDS)
    for stage in stages:
        if share := shares[stage.name] / sum(shares.values()):
            with explained(stage):
                stepper = Stepper(method, stage, data, 10**6, 0, on)
                seconds += share * _time(stepper, share * patience)
    return seconds


def seconds_per_precomputed_image(stages: Sequence[Stage]) -> dict[str, float]:
    """For each stage that precomputes. It spoils the method's weights."""
    seconds = {}
    for stage in stages:
        if stage.precompute is not None:
            images, marks = np.unique(stage.epoch)[:_PRECOMPUTED], []
            # The first call is slow. The second shows what does not grow with the images.
            for some in (images[:8], images[:8], images):
                stage.precompute(some)
                marks.append(time.perf_counter())
            few, many = np.diff(marks)
            seconds[stage.name] = max(many - few, 0) / len(images)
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
    while stepper.ranks.any(not full or time.perf_counter() < end):
        full.append(clock(0, 4 if on_gpu else 1))
        plain.append(clock(1, 8 if on_gpu else 1))
    usual, rarest = statistics.median(plain), max(u.every for u in stepper.stage.updates)
    return usual + (statistics.median(full) - usual) / rarest
