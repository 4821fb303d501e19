"""Batches as a function of the seed and the step, so that resuming needs no saved position."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unbraid.data.imageset import ImageSet, to_float
from unbraid.methods.stage import Batch


class Order:
    """An endless stream of shuffled epochs, cut into batches."""

    def __init__(self, epoch: NDArray[np.int64], batch_size: int, seed: int) -> None:
        self.epoch, self.batch_size, self.seed = epoch, batch_size, seed
        self.shuffled_number, self.shuffled = -1, epoch

    def __getitem__(self, step: int) -> NDArray[np.int64]:
        parts, position, end = [], step * self.batch_size, (step + 1) * self.batch_size
        while position < end:
            number, offset = divmod(position, len(self.epoch))
            if number != self.shuffled_number:
                random = np.random.default_rng([self.seed, number])
                self.shuffled_number, self.shuffled = number, random.permutation(self.epoch)
            parts.append(self.shuffled[offset : offset + end - position])
            position += len(parts[-1])
        return np.concatenate(parts)


class BatchBuffer:
    """One batch's place on the device. It never moves, so a CUDA graph can read it."""

    def __init__(self, data: ImageSet, batch_size: int, device: torch.device) -> None:
        self.data = data
        self.labels = None if data.labels is None else torch.tensor(data.labels, device=device)
        self.indices = torch.zeros(batch_size, dtype=torch.int64, device=device)
        self.pixels = torch.zeros(batch_size, *data.pack.shape[1:], device=device).byte()
        self.progress = torch.zeros((), device=device)

    def fill(self, indices: NDArray[np.int64], progress: float) -> None:
        _send(torch.from_numpy(indices), self.indices)
        _send(self.data.pixels(indices), self.pixels)
        self.progress.fill_(progress)

    def batch(self) -> Batch:
        labels = None if self.labels is None else self.labels[self.indices]
        return Batch(self.indices, to_float(self.pixels), labels, self.progress)


def _send(source: Tensor, target: Tensor) -> None:
    target.copy_(source.pin_memory() if target.is_cuda else source, non_blocking=target.is_cuda)
