"""Choosing images and pairs, and running a model on them a few at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from unbraid.codes import Codes
from unbraid.data.grouping import round_robin
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.evaluation.metrics.score import Array
from unbraid.model.translation import Encoded, Translator
from unbraid.sizes import Size, area


def batches(count: int, size: Size, most: int = 32) -> Iterator[slice]:
    """Slices of `count` images of `size`, each with about the memory of `most` at 64 px."""
    step = int(np.clip(most * 64**2 // area(size), 2, most))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def even_sample(images: ImageSet, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` positions, in order, taken from the classes in turn."""
    order = round_robin(rng.permutation(len(images)), images.labels)
    return np.sort(order[:count])


def partners(chosen: Array, kinds: Array, rng: np.random.Generator) -> Array:
    """For each chosen position, a random one of another kind. There must be two kinds."""
    order = np.argsort(kinds, kind="stable")
    start = np.searchsorted(kinds[order], kinds[chosen], side="left")
    alike = np.searchsorted(kinds[order], kinds[chosen], side="right") - start
    drawn = rng.integers(len(kinds) - alike)
    return order[np.where(drawn < start, drawn, drawn + alike)]


def has_classes(images: ImageSet) -> bool:
    return images.labels is not None and len(np.unique(images.labels)) > 1


def unlike(images: ImageSet) -> Array:
    """What a content and a style image must differ in: class if possible, else pixels."""
    if images.labels is not None and has_classes(images):
        return images.labels
    return images.hashes if len(np.unique(images.hashes)) > 1 else np.arange(len(images))


def encode(model: Translator, images: Tensor) -> Codes:
    return model.encode(images).map(finite)


def decode(model: Translator, codes: Codes) -> Tensor:
    return finite(model.decode(codes))


def encode_all(model: Translator, images: ImageSet) -> Codes:
    return model.encode_set(images).map(finite)


def translate(model: Translator, content: Tensor | Encoded, style: Tensor | Encoded) -> Tensor:
    return finite(model.translate(content, style))


def l1(first: Tensor, second: Tensor) -> Array:
    """Mean absolute difference of each pair of images."""
    # Summed in float64, or the memory layout would put a copier a hair off its floor.
    return (first - second).abs().mean(dim=(1, 2, 3), dtype=torch.float64).float().numpy()


def median_image(images: ImageSet, rows: Array) -> Tensor:
    """The pixelwise median, 3 x H x W, of at most 255 evenly spaced rows."""
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), 255)).astype(int)]
    pixels = images.pixels(rows).numpy()
    lower, upper = (_ranked(pixels, rank) for rank in ((len(rows) - 1) // 2, len(rows) // 2))
    return (lower + upper).permute(2, 0, 1) / 2 / 255


def _ranked(pixels: Array, rank: int) -> Tensor:
    """Row `rank` of at most 255 rows of bytes, were they sorted. Bisection is far quicker."""
    found = np.zeros_like(pixels[0])
    for bit in reversed(range(8)):
        trial = found | 1 << bit
        below = (pixels < trial).view(np.uint8).sum(axis=0, dtype=np.uint8)
        found = np.where(below <= rank, trial, found)
    return torch.from_numpy(found).float()


def finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise UnbraidError(
            "The model gives values that are not finite, so it cannot be scored. "
            "Train it again with a lower learning rate."
        )
    return values
