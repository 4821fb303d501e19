"""How many threads a CPU has room for, beside other programs.

Threads meet after every operation. If one of them shares its core, all wait for it, and two are
far slower than one alone.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

_SHORTEST_WATCH = 1.0


class Cores:
    def __init__(self) -> None:
        self.most = self.count = torch.get_num_threads()
        process = psutil.Process()
        self.ours = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None
        self.since, self.before = time.monotonic(), self._spare_seconds()

    def free(self) -> int:
        """By the last second or more. A core counts if other programs left it mostly alone."""
        if (watched := time.monotonic() - self.since) >= _SHORTEST_WATCH:
            spare = self._spare_seconds()
            self.count = min(max(round((spare - self.before) / watched), 1), self.most)
            self.since, self.before = self.since + watched, spare
        return self.count

    @contextmanager
    def sparing(self) -> Iterator[None]:
        """Take only the free cores, for work whose rounding decides no weights."""
        self.take(self.free())
        try:
            yield
        finally:
            self.take(self.most)

    @staticmethod
    def take(threads: int) -> None:
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)

    def _spare_seconds(self) -> float:
        """Summed over our cores: the time that no other program has taken."""
        times = psutil.cpu_times(percpu=True)
        ours = [one for number, one in enumerate(times) if not self.ours or number in self.ours]
        busy = sum(one.user + one.system + getattr(one, "nice", 0) for one in ours)
        return len(ours) * time.monotonic() - busy + time.process_time()
