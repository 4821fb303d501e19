"""What each stage costs, and its share of the steps."""

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.methods.base import Trainable
from unbraid.methods.stage import DETAIL, Stage
from unbraid.training.memory import explained
from unbraid.training.stepper import EAGER_STEPS, Executor, Stepper

_TIMING_SHARE, _MOST_TIMING_SECONDS = 0.01, 4.0
_PRECOMPUTED, _USUAL_STEP = 36, 0.03


@dataclass(frozen=True)
class Costs:
    """Seconds, as measured before the first step. Without any, all steps count alike."""

    steps: Mapping[str, float] = field(default_factory=dict)
    images: Mapping[str, float] = field(default_factory=dict)
    """For each image that a stage precomputes."""

    def step(self, name: str) -> float:
        return self.steps.get(name, _USUAL_STEP)

    def precompute(self, stage: Stage) -> float:
        return self.images.get(stage.name, 0) * len(stage.surveyed()) if self.images else 0


def split_steps(total: int, shares: Mapping[str, float]) -> dict[str, int]:
    """Whole numbers in proportion to the shares, with at least one for every share above 0."""
    if shares.get(DETAIL) and total < sum(share > 0 for share in shares.values()):
        shares = {**shares, DETAIL: 0}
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


def measure_costs(
    method: Trainable, stages: Sequence[Stage], data: ImageSet, on: Executor, seconds: float
) -> Costs:
    """For a run of about that many seconds. It spoils `method`'s weights."""
    images, steps = _seconds_per_precomputed_image(stages), {}
    for stage in stages:
        with explained(stage):
            stepper = Stepper(method, stage, data, 10**6, 0, on)
            patience = min(_TIMING_SHARE * seconds, _MOST_TIMING_SECONDS) / len(stages)
            steps[stage.name] = _time(stepper, patience)
    return on.ranks.leaders(Costs(steps, images))


def _seconds_per_precomputed_image(stages: Sequence[Stage]) -> dict[str, float]:
    seconds = {}
    for stage in stages:
        if stage.precompute is not None:
            images, marks = stage.surveyed()[:_PRECOMPUTED], []
            # The first call is slow. The second shows what does not grow with the images.
            for some in (images[:4], images[:4], images):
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
    return max(usual + (statistics.median(full) - usual) / rarest, usual / 2)
