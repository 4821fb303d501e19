"""The processes of a `torchrun` launch. A process on its own is a launch of one."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, distributed

from unbraid.console import console
from unbraid.errors import UnbraidError
from unbraid.nn.rows import GROUP

T = TypeVar("T")
_PATIENCE = timedelta(hours=12)  # The others wait while one rank packs a large data set.


@dataclass(frozen=True)
class Ranks:
    number: int = 0
    count: int = 1

    @staticmethod
    def join(device: torch.device) -> tuple["Ranks", torch.device]:
        """Meet the launch's other processes. On CUDA, each takes a GPU of its own."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ:
            return Ranks(), device
        if device.type == "cuda":
            local = int(os.environ.get("LOCAL_RANK", 0))
            if device.index not in (None, local) or local >= torch.cuda.device_count():
                raise UnbraidError(
                    f"Each rank needs a GPU of its own, and this machine shows "
                    f"{torch.cuda.device_count()}. Lower --nproc-per-node, and choose GPUs with "
                    "CUDA_VISIBLE_DEVICES, not --device."
                )
            device = torch.device("cuda", local)
            torch.cuda.set_device(device)
        elif device.type != "cpu":
            raise UnbraidError(f"Several ranks cannot share {device}. Pass --device cpu.")
        if not distributed.is_initialized():
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=_PATIENCE)
            atexit.register(_leave)
        console.quiet |= distributed.get_rank() > 0
        return Ranks(distributed.get_rank(), distributed.get_world_size()), device

    @property
    def leads(self) -> bool:
        """The leader alone writes and speaks."""
        return self.number == 0

    def parts(self, batch_size: int, each: int) -> list[list[slice]]:
        """For each rank, its `each` runs of a batch's rows."""
        count = self.count * each
        unit = GROUP if batch_size >= GROUP * count else 2
        if batch_size < unit * count:
            raise UnbraidError(
                f"A batch of {batch_size} images cannot be split into {count} parts of two or "
                "more. Raise each stage's batch_size, or lower the number of ranks or "
                "runtime.accumulate."
            )
        starts = [unit * (batch_size // unit * part // count) for part in range(count)]
        runs = [slice(*ends) for ends in pairwise([*starts, batch_size])]
        return [runs[first : first + each] for first in range(0, count, each)]

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the ranks, in one exchange."""
        if self.count > 1 and tensors:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            with _together():
                distributed.all_reduce(flat)
            for tensor, total in zip(
                tensors, flat.split([t.numel() for t in tensors]), strict=True
            ):
                tensor.copy_(total.view(tensor.shape))

    def follow(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by the leader's."""
        if self.count > 1:
            self.wait()  # On the hosts, which are more patient than GPUs.
            for tensor in tensors:
                plain = tensor.contiguous()
                with _together():
                    distributed.broadcast(plain, 0)
                tensor.copy_(plain)

    def gather(self, rows: Tensor) -> Tensor:
        """Every rank's equally many rows, in the order of the ranks."""
        if self.count == 1:
            return rows
        parts = [torch.empty_like(rows) for _ in range(self.count)]
        with _together():
            distributed.all_gather(parts, rows)
        return torch.cat(parts)

    def any(self, flag: bool) -> bool:
        """Whether any rank's flag is set. It waits for the other hosts, but for no GPU."""
        if self.count == 1:
            return flag
        votes = torch.tensor([float(flag)])
        self.add_up([votes])
        return bool(votes)

    def wait(self) -> None:
        self.any(False)

    def leaders(self, value: T) -> T:
        """The leader's `value`, which must be plain data."""
        box = [value]
        if self.count > 1:
            with _together():
                distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UnbraidError(
            "Another rank has stopped, or cannot be reached. The last checkpoint is kept: run "
            f"the same command again to resume. ({str(error).splitlines()[0][:200]})"
        ) from error
