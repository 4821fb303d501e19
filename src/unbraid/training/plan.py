"""Deciding how long each stage runs, before anything is written."""

import math
import time

import torch

from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.hardware import uses_bf16
from unbraid.methods import method_named
from unbraid.training.budget import seconds_per_step, split_steps
from unbraid.training.config import MOST_STEPS, Request, RunConfig
from unbraid.training.memory import check_step_fits, explained
from unbraid.training.state import build, place

_OVERHEAD_SHARE, _OVERHEAD_SECONDS = 0.02, 5.0  # Checkpoints and previews; start-up and verdict.
_LEAST_SHARE = 0.5
_SURELY_FITS = 128 * 64 * 64  # Pixels a batch.


def plan_round(
    request: Request,
    data: ImageSet,
    device: torch.device,
    started: float,
    earlier: RunConfig | None = None,
) -> tuple[dict[str, int], float | None]:
    """Each stage's steps for what is left of the budget, and their seconds if that was measured."""
    settings, bf16 = request.method_settings(), uses_bf16(device, request.runtime.precision)
    shares = settings.shares()
    if device.type == "cpu":
        _check_memory(request, data, shares, bf16)
    if request.steps is not None:
        return split_steps(request.steps - (earlier.total if earlier else 0), shares), None

    budget = 60 * request.minutes if request.minutes else math.inf
    with explained():
        method = place(build(request, data), device)
    pace = seconds_per_step(method, data, shares, device, request.runtime, budget)
    if request.minutes:
        if earlier is not None:
            budget -= 60 * earlier.minutes if earlier.minutes else earlier.total * pace
        if budget <= 0:
            raise UnbraidError("The run has had that many minutes already. Give more --minutes.")
        left = budget * (1 - _OVERHEAD_SHARE) - _OVERHEAD_SECONDS - (time.monotonic() - started)
        steps = round(max(left, _LEAST_SHARE * budget) / pace)
    else:
        stages = method.stages(dict.fromkeys(shares, 1), warm=False)
        batch = sum(shares[s.name] * s.batch_size for s in stages) / sum(shares.values())
        steps = round(method_named(request.method).paper_epochs * len(data) / batch)
    steps = min(max(steps, len(shares)), MOST_STEPS)
    return split_steps(steps, shares), steps * pace


def _check_memory(request: Request, data: ImageSet, shares: dict[str, float], bf16: bool) -> None:
    with explained():
        method = build(request, data).to("meta")
    for stage in method.stages(dict.fromkeys(shares, 1), warm=False):
        if shares[stage.name] and stage.batch_size * request.framing.size**2 > _SURELY_FITS:
            check_step_fits(stage, data, bf16)
