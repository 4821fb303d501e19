"""Running out of memory: foreseeing it, and explaining it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import psutil
import torch
from torch import Tensor

from unbraid.console import say
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.methods.base import Method, Trainable
from unbraid.methods.stage import Stage
from unbraid.training.batches import BatchBuffer
from unbraid.training.config import Runtime
from unbraid.training.stepper import Executor, Stepper

_SIGNS = ("out of memory", "can't allocate memory", "bad_alloc", "could not create a primitive")


class OutOfMemory(UnbraidError):
    def __init__(self, what: str, stage: Stage | None) -> None:
        smaller = "--size, or use a smaller --preset"
        if stage is not None:
            half = max(stage.batch_size // 2, 2)
            smaller = f"the batch size (--set {stage.name}.batch_size={half}) or {smaller}"
            smaller += ", or take each batch in parts (--set runtime.accumulate=2)"
        super().__init__(f"{what} Lower {smaller}.")


@contextmanager
def explained(stage: Stage | None = None) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in _SIGNS):
            raise OutOfMemory("Training ran out of memory.", stage) from None
        raise


def check_weights_fit(outline: Method[Any]) -> None:
    """`outline` is on the meta device. Each weight also has a gradient and two moments."""
    _check(16 * sum(parameter.numel() for parameter in outline.parameters()), None)


def check_step_fits(stage: Stage, data: ImageSet, images: int, dtype: torch.dtype) -> None:
    """Add up what a step keeps for its gradients. The stage must be on the meta device.

    A system that is short of memory kills the process, which leaves no chance to explain.
    """
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        whole = tensor if tensor._base is None else tensor._base
        kept[id(whole)] = whole
        return tensor

    batch = BatchBuffer(data, stage, images, torch.device("meta")).batch()
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        stage.updates[0].loss(batch)
    _check(sum(tensor.numel() for tensor in kept.values()) * dtype.itemsize, stage)


def split_to_fit(
    on: Executor, method: Trainable, stages: Sequence[Stage], data: ImageSet
) -> Executor:
    """Try a step of each stage, in ever more parts until a GPU has the memory.

    It spoils `method`'s weights.
    """
    alone = Executor(on.device, Runtime(precision=on.runtime.precision))

    def overflows(stage: Stage) -> bool:
        try:
            part = replace(stage, batch_size=on.largest_part(stage))
            Stepper(method, part, data, 1, 0, alone).run(0)
        except torch.OutOfMemoryError:
            method.zero_grad()
            return True
        return False

    for stage in stages:
        while on.ranks.any(overflows(stage)):
            parts = 2 * on.accumulation(stage)
            if not stage.divisible or stage.batch_size < 2 * parts * on.ranks.count:
                raise OutOfMemory("Training ran out of memory.", stage)
            on = replace(on, splits={**on.splits, stage.name: parts})
    for name, parts in on.splits.items():
        say(f"To fit in memory, stage {name} takes each batch in {parts} parts.")
    return on


def _check(needed: int, stage: Stage | None) -> None:
    total = psutil.virtual_memory().total
    if needed > total:
        raise OutOfMemory(
            f"Training would run out of memory: it needs over {needed / 1e9:,.0f} GB, and this "
            f"machine has {total / 1e9:,.0f} GB.",
            stage,
        )
