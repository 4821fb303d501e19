"""Taking two parts of a batch at once, each on its own half of a CPU's threads.

Narrow layers gain little from more threads, which meet after every operation. If another program
takes a core, they wait at each meeting, and are far slower than one thread alone.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import nn

from unbraid.methods.stage import Stage
from unbraid.nn.rows import GROUP

T = TypeVar("T")


def lane_count(stage: Stage, images: int) -> int:
    """For a part of that many images."""
    keeps_statistics = any(
        isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training
        for update in stage.updates
        for module in update.optimiser.rates
        for layer in module.modules()
    )
    splits = stage.divisible and images >= 4 * GROUP and not keeps_statistics
    return 2 if splits and torch.get_num_threads() % 2 == 0 else 1


class Lanes:
    def __init__(self, count: int) -> None:
        self.count, self.threads = count, torch.get_num_threads() // count
        self.other = ThreadPoolExecutor(1, "unbraid-lane")

    @contextmanager
    def open(self) -> Iterator[None]:
        before = torch.get_num_threads()
        if self.count > 1:
            torch.set_num_threads(self.threads)  # The other lane takes this at its first use.
        try:
            yield
        finally:
            if self.count > 1:
                torch.set_num_threads(before)

    def run(self, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
        """The results in order, so that their sum does not depend on which lane is quicker."""
        for start in range(0, len(jobs), self.count):
            others = [self.other.submit(job) for job in jobs[start + 1 : start + self.count]]
            yield jobs[start]()
            yield from (other.result() for other in others)
