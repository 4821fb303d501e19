"""Batches as a function of the seed and the step, so that resuming needs no saved position."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unbraid.data.imageset import ImageSet, to_float
from unbraid.methods.stage import Batch, Stage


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


def choose(stage: Stage, indices: NDArray[np.int64], seed: int) -> tuple[NDArray[np.int64], ...]:
    """A batch's images with their companions' below them, and which of them all are mirrored."""
    random = np.random.default_rng(seed)
    rows = indices[None]
    if stage.companions is not None:
        rows = np.concatenate([rows, stage.companions(indices, random)])
    return rows, np.asarray(random.integers(2, size=rows.shape))


class BatchBuffer:
    """One batch's place on the device. It never moves, so a CUDA graph can read it."""

    def __init__(self, data: ImageSet, stage: Stage, batch_size: int, device: torch.device) -> None:
        self.data, shape = data, (len(choose(stage, stage.epoch[:1], 0)[0]), batch_size)
        self.labels = None if data.labels is None else torch.tensor(data.labels, device=device)
        self.indices = torch.zeros(shape, dtype=torch.int64, device=device)
        self.mirrored = torch.zeros_like(self.indices, dtype=torch.bool) if stage.mirror else None
        self.pixels = torch.zeros(*shape, *data.pack.shape[1:], dtype=torch.uint8, device=device)
        self.progress = torch.zeros((), device=device)

    def fill(
        self, indices: NDArray[np.int64], mirrored: NDArray[np.int64], progress: float
    ) -> None:
        """Takes what `choose` gives."""
        _send(torch.tensor(indices), self.indices)
        _send(self.data.pixels(indices.ravel()).view_as(self.pixels), self.pixels)
        if self.mirrored is not None:
            _send(torch.tensor(mirrored).bool(), self.mirrored)
        self.progress.fill_(progress)

    def batch(self) -> Batch:
        first, *companions = map(self._row, range(len(self.indices)))
        return replace(first, companions=companions)

    def _row(self, row: int) -> Batch:
        indices, pixels, mirrored = self.indices[row], self.pixels[row], None
        if self.mirrored is not None:
            mirrored = self.mirrored[row]
            pixels = torch.where(mirrored.view(-1, 1, 1, 1), pixels.flip(2), pixels)
        labels = None if self.labels is None else self.labels[indices]
        return Batch(indices, to_float(pixels), labels, self.progress, mirrored)


def _send(source: Tensor, target: Tensor) -> None:
    target.copy_(source.pin_memory() if target.is_cuda else source, non_blocking=target.is_cuda)
