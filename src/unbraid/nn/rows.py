"""Random draws and mixing across a batch, which come out the same however the batch is split.

A batch is split between ranks, and for gradient accumulation, into runs of whole `GROUP`s.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

GROUP = 4


class Draws:
    """One update's random numbers. Each part gets its rows of a draw for the whole batch."""

    def __init__(self, batch_size: int) -> None:
        self.batch_size, self.rows = batch_size, slice(None)
        self.drawn: list[Tensor] = []
        self.used = 0

    @contextmanager
    def for_rows(self, rows: slice) -> Iterator[None]:
        self.rows, self.used = rows, 0
        token = _DRAWS.set(self)
        try:
            yield
        finally:
            _DRAWS.reset(token)

    def next(self, draw: Callable[[int], Tensor]) -> Tensor:
        if self.used == len(self.drawn):
            self.drawn.append(draw(self.batch_size))
        self.used += 1
        return self.drawn[self.used - 1][self.rows]


_DRAWS: ContextVar[Draws | None] = ContextVar("draws", default=None)


def _per_image(draw: Callable[[int], Tensor], images: int) -> Tensor:
    draws = _DRAWS.get()
    return draw(images) if draws is None else draws.next(draw)


def normal_like(codes: Tensor) -> Tensor:
    """Gaussian noise for `codes`, which has a row for each image of the batch."""
    return _per_image(lambda n: torch.randn(n, *codes.shape[1:], device=codes.device), len(codes))


def uniform(images: Tensor, count: int) -> Tensor:
    """`count` x N numbers in [-1, 1), for the batch's N images."""
    drawn = _per_image(lambda n: torch.rand(n, count, device=images.device), len(images))
    return 2 * drawn.T - 1


def exchanged(values: Tensor) -> Tensor:
    """Rows 0 and 1 change places, as do 2 and 3, and so on."""
    places = torch.arange(len(values), device=values.device) ^ 1
    return values[places.clamp(max=len(values) - 1)]


def shared(values: Tensor) -> Tensor:
    """Row 1 becomes a copy of row 0, row 3 of row 2, and so on. No gradient flows from a copy."""
    return alternating(values, exchanged(values.detach()))


def alternating(even: Tensor, odd: Tensor) -> Tensor:
    """Rows 0, 2, 4... of the one, and rows 1, 3, 5... of the other."""
    return torch.where(torch.arange(len(even), device=even.device)[:, None] % 2 == 1, odd, even)


def flipped(maps: Tensor, chosen: Tensor | None) -> Tensor:
    """N x C x H x W maps, mirrored in the `chosen` rows."""
    return maps if chosen is None else torch.where(chosen.view(-1, 1, 1, 1), maps.flip(3), maps)


def some(values: Tensor, share: float) -> Tensor:
    """That share of the rows, evenly spread."""
    if share == 1:
        return values
    return values[
        (torch.arange(math.ceil(share * len(values)), device=values.device) / share).long()
    ]
