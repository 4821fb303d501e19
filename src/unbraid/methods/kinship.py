"""Finding each image's kin: those that show a like object, in another pose and place.

Pairs and measure are refined in turn. The pairs so far show how a description varies while the
object stays; a measure that discounts that finds better pairs.
"""

from collections.abc import Iterable, Mapping
from itertools import chain, islice

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from unbraid.methods.matching import (
    group_count,
    groups_of,
    less_group_means,
    matches,
    pose_coordinates,
)
from unbraid.methods.measures import main_axes, reducer, regression, shared_axes
from unbraid.nn.descriptors import Descriptions
from unbraid.settings import Settings, Width

_KEPT = {"look": 192, "outline": 128, "paint": 128, "layout": 8, "backdrop": 8, "turn": 16}
_FITTED_BATCHES, _MOST_PAIRED, _MOST_CANDIDATES = 64, 4096, 32768
_POSE_CELLS, _BACKDROP_CELLS, _DRAWS, _PAIRS_EACH = 24, 12, 8, 4
_GAUGED, _ALIKE = 512, 1e-2
_POSES, _TURN_WEIGHT, _UNWELCOME = 8, 3.0, 0.95
_LOOK_IN_SHAPE, _LOOK_WEIGHT = 0.4, 1.3
_FIRST_EVENNESS, _EVENNESS = 0.5, 0.8


class KinshipSettings(Settings):
    pretrained: bool = True
    """Describe images by ResNet-18's features too, not only by colours and outlines. With false
    there is no projected discriminator either, so nothing is downloaded."""
    view_size: int = Field(default=64, ge=32, le=512)
    """The side at which that network sees them."""
    count: int = Field(default=8, ge=1, le=256)
    """Kin for each image."""
    traits: Width = 48
    """Dimensions of the description that kin share: half for the look, and half for the shape."""
    rounds: int = Field(default=10, ge=0, le=100)
    """How often pairs and measure are refined."""
    same_pose: float = Field(default=0.1, ge=0, lt=1)
    """This share of the images, the nearest to one in layout, cannot be its kin."""
    same_backdrop: float = Field(default=0.25, ge=0, lt=1)
    """This share, the nearest in backdrop, counts for little in the pairs that set the measure."""


def reduced(batches: Iterable[Descriptions]) -> dict[str, Tensor]:
    """Each description's main components, fitted to the first batches. All from here on is on the
    CPU, since not every device has the linear algebra."""
    rest = ({name: [part.cpu() for part in batch[name]] for name in batch} for batch in batches)
    first = list(islice(rest, _FITTED_BATCHES))
    reducers = {
        name: reducer([*map(torch.cat, zip(*(b[name] for b in first), strict=True))], count)
        for name, count in _KEPT.items()
    }
    rows = [[reducers[name](batch[name]) for name in _KEPT] for batch in chain(first, rest)]
    return dict(zip(_KEPT, map(torch.cat, zip(*rows, strict=True)), strict=True))


def find_kin(settings: KinshipSettings, found: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Each image's traits, of unit length, and its kin's positions. Rows are in random order."""
    look, layout, backdrop = found["look"], found["layout"], found["backdrop"]
    shape = torch.cat([_LOOK_IN_SHAPE * look, found["outline"], found["paint"]], dim=1)
    look, shape = (_less_local_means(x, backdrop, _BACKDROP_CELLS) for x in (look, shape))
    some, half = slice(_MOST_PAIRED), max(settings.traits // 2, 1)
    poses = group_count(len(look), _POSES)
    # By outline alone, objects of an unusual shape would pass for a pose.
    signs = torch.cat([found["outline"][some], _TURN_WEIGHT * found["turn"][some]], dim=1)
    places = pose_coordinates(signs, poses)
    # Not barred, since an object may have been seen on just one backdrop.
    welcome = 1 - _UNWELCOME * _near(backdrop[some], backdrop[some], settings.same_backdrop).float()

    looks = _less_local_means(look[some], layout[some], _POSE_CELLS)
    shapes = None
    for _ in range(1 + settings.rounds):
        groups = groups_of(places, poses)
        centred = less_group_means(shape[some], groups)
        if shapes is None:
            shapes = centred @ main_axes(centred, half, _FIRST_EVENNESS)
        weights = matches(_joined(looks, shapes), groups, welcome)
        to_shape = regression(centred, weights @ shapes)
        to_shape = to_shape @ main_axes(centred @ to_shape, half, _EVENNESS)
        pairs = weights.topk(min(_PAIRS_EACH, len(weights) - 1)).indices
        to_look = shared_axes(look[some], pairs)[:, :half]
        looks, shapes = look[some] @ to_look, centred @ to_shape

    traits = _joined(look @ to_look, _less_local_means(shape @ to_shape, layout, _POSE_CELLS))
    kin = _nearest(traits, layout, settings.same_pose, settings.count)
    return F.pad(traits, (0, settings.traits - traits.shape[1])), kin


def _joined(looks: Tensor, shapes: Tensor) -> Tensor:
    """Each has its own measure, or colour, which is the surer, would drown shape."""
    return F.normalize(torch.cat([_LOOK_WEIGHT * F.normalize(looks), F.normalize(shapes)], dim=1))


def _less_local_means(values: Tensor, places: Tensor, cells: int) -> Tensor:
    """Take away what goes with `places`: the mean over the cell around a random image's."""
    rest = torch.zeros_like(values)
    for _ in range(_DRAWS):
        rest += less_group_means(values, groups_of(places, cells, shifts=0))
    return rest / _DRAWS


def _near(asking: Tensor, places: Tensor, share: float) -> Tensor:
    """For each of `asking`, which of `places` are among the nearest `share`."""
    distances = torch.cdist(asking, places)
    return distances < distances[:, :_GAUGED].quantile(share, dim=1, keepdim=True) - _ALIKE


def _nearest(traits: Tensor, layout: Tensor, same_pose: float, count: int) -> Tensor:
    """The most alike in traits. Those in the same pose come last, for when others are too few."""
    found = []
    for some in torch.arange(len(traits)).split(256):
        likeness = traits[some] @ traits[:_MOST_CANDIDATES].T
        likeness -= 2 * _near(layout[some], layout[:_MOST_CANDIDATES], same_pose)
        likeness[some[:, None] == torch.arange(likeness.shape[1])] = -torch.inf
        best = likeness.topk(min(count, likeness.shape[1] - 1)).indices
        found.append(best[:, torch.arange(count) % best.shape[1]])
    return torch.cat(found)
