"""Step 1 of docs/methods/kin.md: describing each image."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice, starmap
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.methods.kinship.anatomy import Emphasis, Observer, Seen
from unbraid.methods.stage import Batch
from unbraid.nn.layers import borders

_SIDE, _BORDER_SAMPLES, _BINS = 32, 8, 6
_SAME_COLOUR, _OTHER_COLOUR = 0.04, 0.12
_FITTED_BATCHES = 64
T = TypeVar("T")


class Descriptors(NamedTuple, Generic[T]):
    appearance: T
    """The object's colours and features, wherever they are."""
    outline: T
    interior: T
    """The pixels within the outline."""
    layout: T
    backdrop: T
    asymmetry: T
    """The layout, less that of the mirror image. It follows the yaw."""


_DIMENSIONS = Descriptors(192, outline=128, interior=128, layout=8, backdrop=8, asymmetry=16)


def describe(
    batches: Iterable[Batch], observer: Observer | None, emphasis: Emphasis | None = None
) -> Descriptors[Tensor]:
    """Without an `observer`, only colours and outlines count. `emphasis` keeps what it finds.

    All is on the CPU from here on, since not every device has the linear algebra.
    """

    def one(batch: Batch, seen: Seen | None = None) -> Descriptors[list[Tensor]]:
        if emphasis is not None and seen is not None:
            emphasis.keep(batch, seen.masks)
        return described(batch.images.cpu(), seen)

    return reduced(starmap(one, observer(batches)) if observer else map(one, batches))


def described(images: Tensor, seen: Seen | None = None) -> Descriptors[list[Tensor]]:
    """Each descriptor as some N x D parts, which count equally."""
    small = F.interpolate(images, _SIDE, mode="bilinear", antialias=True).contiguous()
    border = border_colours(small)
    mask = off_border(small, border)
    if seen is not None:  # The patches say where the subject is, and colours where it ends.
        mask = mask * F.interpolate(seen.masks, _SIDE, mode="bilinear")
    layouts = [F.avg_pool2d(mask, 2), *([seen.parts] if seen else [])]
    return Descriptors(
        appearance=[histogram(small, mask), *([seen.looks] if seen else [])],
        outline=[(seen.parts if seen else mask).flatten(1)],
        interior=[(mask * (small - 0.5)).flatten(1)],
        layout=[maps.flatten(1) for maps in layouts],
        backdrop=[border.flatten(1)],
        asymmetry=[(maps - maps.flip(3)).flatten(1) for maps in layouts],
    )


def reduced(batches: Iterable[Descriptors[list[Tensor]]]) -> Descriptors[Tensor]:
    """Each descriptor's principal components, fitted to the first batches."""
    rest = iter(batches)
    first = list(islice(rest, _FITTED_BATCHES))
    reducers = [
        _reducer(_concatenated([batch[place] for batch in first]), size)
        for place, size in enumerate(_DIMENSIONS)
    ]
    rows = [
        [reduce(parts) for reduce, parts in zip(reducers, batch, strict=True)]
        for batch in chain(first, rest)
    ]
    return Descriptors(*_concatenated(rows))


def _concatenated(batches: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [torch.cat(column) for column in zip(*batches, strict=True)]


def _reducer(parts: list[Tensor], size: int) -> Callable[[list[Tensor]], Tensor]:
    means = [part.mean(0) for part in parts]
    spreads = [part.var(0, correction=0).sum().sqrt().clamp(min=1e-2) for part in parts]

    def joined(parts: list[Tensor]) -> Tensor:
        return torch.cat([(p - m) / s for p, m, s in zip(parts, means, spreads, strict=True)], 1)

    rows = joined(parts)
    axes = torch.svd_lowrank(rows, min(size + 16, *rows.shape), niter=4)[2][:, :size]
    return lambda parts: joined(parts) @ axes


def border_colours(images: Tensor) -> Tensor:
    """N x 3 x K: the mean colours of short stretches of the border."""
    return F.adaptive_avg_pool1d(borders(images), 4 * _BORDER_SAMPLES)


def off_border(images: Tensor, border: Tensor) -> Tensor:
    """From 0 for a pixel that has one of the N x 3 x K `border` colours, to 1."""
    distance = torch.cdist(images.flatten(2).mT, border.mT).amin(2).view_as(images[:, :1])
    return ((distance - _SAME_COLOUR) / (_OTHER_COLOUR - _SAME_COLOUR)).clamp(0, 1)


def histogram(images: Tensor, mask: Tensor) -> Tensor:
    """The roots of the colours' shares under `mask`. A pixel is split between its nearest bins."""
    bins = torch.arange(_BINS, device=images.device)
    red, green, blue = (
        (1 - (images.flatten(2)[..., None] * (_BINS - 1) - bins).abs()).relu().unbind(1)
    )
    pairs = (red[..., None] * green[:, :, None]).flatten(2)
    counts = (pairs.mT @ (blue * mask.flatten(1)[..., None])).flatten(1)
    return F.normalize(counts, p=1).sqrt()
