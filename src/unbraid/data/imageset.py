"""Packed images with whatever ground truth is known about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unbraid.sizes import Size, size_of

Indices = Sequence[int] | NDArray[np.integer[Any]]


class Pixels(Protocol):
    """M x H x W x 3 bytes, of which any rows can be read."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: NDArray[np.int64], /) -> NDArray[np.uint8]: ...


class JoinedPixels:
    """Two packs indexed as one, without reading the first into memory."""

    def __init__(self, first: Pixels, second: Pixels) -> None:
        self.first, self.second = first, second
        self.shape = (first.shape[0] + second.shape[0], *first.shape[1:])

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        count = self.first.shape[0]
        pixels, early = np.empty((len(rows), *self.shape[1:]), np.uint8), rows < count
        pixels[early] = self.first[rows[early]]
        pixels[~early] = self.second[rows[~early] - count]
        return pixels


def to_float(pixels: Tensor) -> Tensor:
    """uint8 N x H x W x 3 to float N x 3 x H x W in [0, 1], channels-last in memory."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def to_bytes(images: Tensor) -> Tensor:
    """The inverse of `to_float`."""
    return images.clamp(0, 1).mul(255).round().byte().permute(0, 2, 3, 1).contiguous()


@dataclass(frozen=True)
class ImageSet:
    """Some rows of a pack. Every field but `pack` and `classes` has one entry an image."""

    pack: Pixels
    rows: NDArray[np.int64]
    names: list[str]
    """Paths relative to the data, with forward slashes."""
    hashes: NDArray[np.int64]
    """Of the packed pixels, so equal for exact duplicates."""
    classes: tuple[str, ...] = ()
    labels: NDArray[np.int64] | None = None
    """Indices into `classes`, some of which a subset may lack."""
    poses: NDArray[np.str_] | None = None
    """Text that is equal for images in the same pose."""
    landmarks: NDArray[np.float32] | None = None
    """N x K x 2, as (x, y) in shares of the framed image's side."""
    sizes: NDArray[np.int64] | None = None
    """N x 2: the width and height before framing."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> Size:
        return size_of(int(self.pack.shape[2]), int(self.pack.shape[1]))

    def pixels(self, indices: Indices) -> Tensor:
        """uint8 N x H x W x 3."""
        return torch.from_numpy(np.asarray(self.pack[self.rows[np.asarray(indices)]]))

    def images(self, indices: Indices) -> Tensor:
        """float N x 3 x H x W in [0, 1]."""
        return to_float(self.pixels(indices))

    def batches(self, size: int) -> Iterator[Tensor]:
        for start in range(0, len(self), size):
            yield self.images(range(start, min(start + size, len(self))))

    def subset(self, indices: Indices) -> "ImageSet":
        chosen = np.asarray(indices, dtype=np.int64)
        return replace(
            self,
            rows=self.rows[chosen],
            names=[self.names[index] for index in chosen],
            hashes=self.hashes[chosen],
            labels=None if self.labels is None else self.labels[chosen],
            poses=None if self.poses is None else self.poses[chosen],
            landmarks=None if self.landmarks is None else self.landmarks[chosen],
            sizes=None if self.sizes is None else self.sizes[chosen],
        )
