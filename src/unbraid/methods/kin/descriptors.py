"""Step 1 of docs/methods/kin.md: describing each image."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.backbones import Features, layout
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


class Describer(nn.Module):
    """Without `features`, only colours and outlines count."""

    def __init__(self, features: Features | None) -> None:
        super().__init__()
        self.features = features

    def forward(self, images: Tensor) -> Descriptors[list[Tensor]]:
        """Each descriptor as some N x D parts, which count equally."""
        small = F.interpolate(images, _SIDE, mode="bilinear", antialias=True).contiguous()
        border = borders(small).unflatten(2, (4 * _BORDER_SAMPLES, -1)).mean(3)
        mask = foreground(small, border)
        appearance, layouts = [histogram(small, mask)], [F.avg_pool2d(mask, 2).flatten(1)]
        asymmetry = F.avg_pool2d(mask - mask.flip(3), 2).flatten(1)
        if self.features is not None:
            maps = self.features.maps(images)
            appearance += [_pooled_over(level, mask) for level in maps[2:]]
            layouts.append(layout(maps))
            asymmetry = layouts[1] - self.features.layout(images.flip(3))
        return Descriptors(
            appearance=appearance,
            outline=[mask.flatten(1)],
            interior=[(mask * (small - 0.5)).flatten(1)],
            layout=layouts,
            backdrop=[border.flatten(1)],
            asymmetry=[asymmetry],
        )


def reduced(batches: Iterable[Descriptors[list[Tensor]]]) -> Descriptors[Tensor]:
    """Each descriptor's principal components, fitted to the first batches. All from here on is on
    the CPU, since not every device has the linear algebra."""
    rest = ([[part.cpu() for part in parts] for parts in batch] for batch in batches)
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


def foreground(images: Tensor, border: Tensor) -> Tensor:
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


def _pooled_over(maps: Tensor, mask: Tensor) -> Tensor:
    weights = F.interpolate(mask, maps.shape[2:], mode="bilinear", antialias=True) + 1e-3
    return F.normalize((maps * weights).sum((2, 3)).sqrt())
