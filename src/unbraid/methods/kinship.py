"""Finding each image's kin: those that show a like object, in another pose and place.

Pairs and measure are refined in turn. The pairs so far show how a description varies while the
object stays; a measure that discounts that finds better pairs.
"""

from collections.abc import Callable, Iterable
from itertools import chain, islice

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from unbraid.nn.looks import Descriptions
from unbraid.settings import Settings, Width

_KEPT = {"look": 192, "layout": 8, "backdrop": 8, "turn": 16}
_FITTED_BATCHES, _MOST_PAIRED, _MOST_CANDIDATES = 64, 4096, 32768
_POSE_CELLS, _BACKDROP_CELLS, _DRAWS, _PAIRS_EACH, _SHRINKAGE = 24, 12, 8, 4, 0.1
_GAUGED, _ALIKE = 512, 1e-2


class KinshipSettings(Settings):
    pretrained: bool = True
    """Describe images by ResNet-18's features too, not only by colours and outlines. With false
    there is no projected discriminator either, so nothing is downloaded."""
    view_size: int = Field(default=64, ge=32, le=512)
    """The side at which that network sees them."""
    count: int = Field(default=8, ge=1, le=256)
    """Kin for each image."""
    traits: Width = 32
    """Dimensions of the description that kin share."""
    rounds: int = Field(default=8, ge=0, le=100)
    """How often pairs and measure are refined."""
    same_pose: float = Field(default=0.1, ge=0, lt=1)
    """This share of the images, the nearest to one in layout, cannot be its kin."""
    same_backdrop: float = Field(default=0.25, ge=0, lt=1)
    """This share, the nearest in backdrop, is left out of half the pairs that set the measure."""


def reduced(batches: Iterable[Descriptions]) -> dict[str, Tensor]:
    """Each description's main components, fitted to the first batches. All from here on is on the
    CPU, since not every device has the linear algebra."""
    rest = ({name: [part.cpu() for part in batch[name]] for name in batch} for batch in batches)
    first = list(islice(rest, _FITTED_BATCHES))
    reducers = {
        name: _reducer([*map(torch.cat, zip(*(b[name] for b in first), strict=True))], count)
        for name, count in _KEPT.items()
    }
    rows = [[reducers[name](batch[name]) for name in _KEPT] for batch in chain(first, rest)]
    return dict(zip(_KEPT, map(torch.cat, zip(*rows, strict=True)), strict=True))


def _reducer(parts: list[Tensor], count: int) -> Callable[[list[Tensor]], Tensor]:
    means = [part.mean(0) for part in parts]
    spreads = [part.var(0, correction=0).sum().sqrt().clamp(min=_ALIKE) for part in parts]

    def joined(parts: list[Tensor]) -> Tensor:
        return torch.cat([(p - m) / s for p, m, s in zip(parts, means, spreads, strict=True)], 1)

    rows = joined(parts)
    axes = torch.svd_lowrank(rows, min(count + 16, *rows.shape), niter=4)[2][:, :count]
    return lambda parts: joined(parts) @ axes


def find_kin(
    settings: KinshipSettings, look: Tensor, layout: Tensor, backdrop: Tensor
) -> tuple[Tensor, Tensor]:
    """Each image's traits, of unit length, and its kin's positions. Rows are in random order."""
    bars = [(layout, settings.same_pose), (backdrop, settings.same_backdrop)]
    look = _less_local_means(look, backdrop, _BACKDROP_CELLS)
    traits = F.normalize(_less_local_means(look, layout, _POSE_CELLS))
    for _ in range(settings.rounds):
        some = torch.randperm(len(look))[:_MOST_PAIRED]
        # Only half must change backdrop, since an object may have been seen on just one.
        moved, free = some.tensor_split(2)
        pairs = torch.cat(
            [
                _nearest(traits, moved, bars, _PAIRS_EACH),
                _nearest(traits, free, bars[:1], _PAIRS_EACH),
            ]
        )
        traits = F.normalize(look @ _shared_axes(look, some, pairs)[:, : settings.traits])
    everyone = torch.arange(len(look))
    kin = _nearest(traits, everyone, bars[:1], settings.count)
    return F.pad(traits, (0, settings.traits - traits.shape[1])), kin


def _less_local_means(values: Tensor, places: Tensor, cells: int) -> Tensor:
    """Take away what goes with `places`: the mean over the cell around a random image's."""
    cells, local = min(cells, len(values) // 8 + 1), torch.zeros_like(values)
    for _ in range(_DRAWS):
        centres = places[torch.randperm(len(places))[:cells]]
        inside = F.one_hot(torch.cdist(places, centres).argmin(1), cells).float()
        local += inside @ (F.normalize(inside.T, p=1) @ values)
    return values - local / _DRAWS


def _nearest(
    traits: Tensor, asking: Tensor, bars: list[tuple[Tensor, float]], count: int
) -> Tensor:
    """The most alike in traits. Barred images come last, for when there are too few others."""
    found = []
    for some in asking.split(256):
        likeness = traits[some] @ traits[:_MOST_CANDIDATES].T
        for places, share in bars:
            distances = torch.cdist(places[some], places[:_MOST_CANDIDATES])
            least = distances[:, :_GAUGED].quantile(share, dim=1, keepdim=True)
            likeness -= 2 * (distances < least - _ALIKE)
        likeness[some[:, None] == torch.arange(likeness.shape[1])] = -torch.inf
        best = likeness.topk(min(count, likeness.shape[1] - 1)).indices
        found.append(best[:, torch.arange(count) % best.shape[1]])
    return torch.cat(found)


def _shared_axes(look: Tensor, some: Tensor, pairs: Tensor) -> Tensor:
    """Directions in which images differ most against how much pairs do, as in Fisher's LDA."""
    steps = (look[some, None] - look[pairs]).flatten(0, 1)
    within, total = ((rows.T @ rows / len(rows)).double() for rows in (steps, look))
    floor = _SHRINKAGE * within.diagonal().mean() + 1e-9
    whiten = torch.linalg.cholesky(within + floor * torch.eye(len(within))).inverse().T
    axes = whiten @ torch.linalg.eigh(whiten.T @ total @ whiten).eigenvectors.flip(1)
    return axes.float()
