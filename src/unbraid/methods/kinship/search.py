"""Steps 2 to 5 of docs/methods/kin.md: finding images of a like object, in another pose and place.

Pairs and measure are refined in turn. The pairs so far show how a descriptor varies while the
object stays; a measure that discounts that finds better pairs.
"""

from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from unbraid.methods.kinship.anatomy import VIEW_SIZE
from unbraid.methods.kinship.descriptors import Descriptors
from unbraid.nn.linalg import (
    centre_groups,
    discriminant_axes,
    k_means,
    main_components,
    ridge,
    whitening,
)
from unbraid.settings import Settings, Width, when

MOST_PAIRED = 4096  # Images that the measures are learned on.
_MOST_CANDIDATES = 32768  # Images among which kin are sought.
_POSE_GROUPS, _POSE_CELLS, _BACKDROP_CELLS = 8, 24, 12
_IMAGES_A_GROUP = 8  # With few images, there are fewer groups and cells.


class KinshipSettings(Settings):
    pretrained: bool = True
    """Describe images by DINOv2's features too, not only by colours and outlines. With false
    there is no projected discriminator either, so nothing is downloaded."""
    view_size: int = Field(default=VIEW_SIZE, ge=32, le=512)
    """The side at which that network sees them."""
    count: int = Field(default=8, ge=1, le=256)
    """Kin for each image."""
    traits: Width = 48
    """Dimensions of the description that kin share: half for appearance, and half for shape."""
    rounds: int = Field(default=10, ge=0, le=100)
    """How often pairs and measure are refined."""
    same_pose: float = Field(default=0.1, ge=0, lt=1)
    """This share of the images, the nearest to one in layout, cannot be its kin."""
    same_backdrop: float = Field(default=0.25, ge=0, lt=1)
    """This share, the nearest in backdrop, counts for little in the pairs that set the measure."""

    def unused(self) -> dict[str, str]:
        return when(not self.pretrained, "kin.pretrained is false", "view_size")


class Kinship(NamedTuple):
    traits: Tensor
    """N x `traits`, of unit length."""
    kin: Tensor
    """N x `count` positions."""


class Parts(NamedTuple):
    """The two halves of what kin share, or a linear map for each."""

    appearance: Tensor
    shape: Tensor

    def traits(self) -> Tensor:
        """Each half has its own length, or colour, which is the surer, would drown shape."""
        halves = [1.3 * F.normalize(self.appearance), F.normalize(self.shape)]
        return F.normalize(torch.cat(halves, dim=1))


def find_kin(settings: KinshipSettings, images: Descriptors[Tensor]) -> Kinship:
    """The rows of `images` must be in random order."""
    objects = without_backdrop(images)
    sample = Descriptors(*(rows[:MOST_PAIRED] for rows in images))
    appearance, shape = (rows[:MOST_PAIRED] for rows in objects)
    half = max(settings.traits // 2, 1)
    # By outline alone, objects of an unusual shape would pass for a pose.
    embedding = pose_embedding(torch.cat([sample.outline, 3 * sample.asymmetry], dim=1))
    # Not barred, since an object may have been seen on just one backdrop.
    prior = 1 - 0.95 * _near(sample.backdrop, sample.backdrop, settings.same_backdrop).float()

    unposed, measured = _less_local_means(appearance, sample.layout, _POSE_CELLS), None
    for _ in range(1 + settings.rounds):
        poses = group_poses(embedding)
        centred = centre_groups(shape, poses)
        if measured is None:
            measured = Parts(unposed, centred @ whitening(centred, half, strength=0.5))
        weights = match(measured.traits(), poses, prior)
        measures = learn_measures(Parts(appearance, centred), measured.shape, weights, half)
        measured = Parts(appearance @ measures.appearance, centred @ measures.shape)

    shapes = _less_local_means(objects.shape @ measures.shape, images.layout, _POSE_CELLS)
    traits = Parts(objects.appearance @ measures.appearance, shapes).traits()
    kin = choose_kin(traits, images.layout, settings.same_pose, settings.count)
    return Kinship(F.pad(traits, (0, settings.traits - traits.shape[1])), kin)


def first_poses(images: Descriptors[Tensor], kin: Tensor, size: int) -> Tensor:
    """The main ways in which images differ from their kin. The first has deviation 1."""
    rows = torch.cat([images.layout, images.asymmetry, images.backdrop / 2], dim=1)
    return main_components(rows - rows[kin].mean(1), size)


def without_backdrop(images: Descriptors[Tensor]) -> Parts:
    """The end of step 1."""
    shape = torch.cat([0.4 * images.appearance, images.outline, images.interior], dim=1)
    parts = images.appearance, shape
    return Parts(*(_less_local_means(rows, images.backdrop, _BACKDROP_CELLS) for rows in parts))


def pose_embedding(outlines: Tensor, modes: int = _POSE_GROUPS, neighbours: int = 20) -> Tensor:
    """For step 2, the slowest modes of diffusion between near outlines. Distance alone would mix
    pose with shape, but chains of neighbours lead through all the shapes of one pose."""
    images = len(outlines)
    near = torch.cdist(outlines, outlines).topk(min(neighbours + 1, images), largest=False).indices
    links = torch.zeros(images, images).scatter_(1, near, 1.0)
    links = links + links.T
    scales = links.sum(1).rsqrt()
    diffusion = (scales[:, None] * links * scales).to_sparse()
    embedding = torch.randn(images, _group_count(images, modes))
    for _ in range(20):  # Subspace iteration.
        for _ in range(10):
            embedding = embedding + diffusion @ embedding
        embedding = torch.linalg.qr(embedding).Q
    return F.normalize(embedding)


def group_poses(embedding: Tensor) -> Tensor:
    """Step 2: spectral clustering, into a group for each mode."""
    return k_means(embedding, embedding.shape[1], iterations=10)


def match(traits: Tensor, poses: Tensor, prior: Tensor, temperature: float = 0.05) -> Tensor:
    """Step 3: N x N weights, by Sinkhorn's scaling. Every image gives and takes one share in each
    other group, so that no pose can keep to itself. `prior` is each pair's weight beforehand."""
    members, distance = F.one_hot(poses).float(), 1 - traits @ traits.T
    weights = (distance / -temperature).exp_().mul_(prior).fill_diagonal_(0)
    for _ in range(2):
        weights /= (members.T @ weights + 1e-20)[poses]
        weights /= (weights @ members + 1e-20)[:, poses]
    weights *= torch.where(poses[:, None] == poses, 1e-6, 1)
    return weights.mul_((distance / -0.2).exp_())  # Poor matches count for less.


def learn_measures(objects: Parts, shapes: Tensor, weights: Tensor, size: int) -> Parts:
    """Step 4: a map to `size` dimensions for each part. `shapes` are by the last measure."""
    to_shape = ridge(objects.shape, weights @ shapes, shrinkage=0.3)
    to_shape = to_shape @ whitening(objects.shape @ to_shape, size, strength=0.8)
    pairs = weights.topk(min(4, len(weights) - 1)).indices
    return Parts(discriminant_axes(objects.appearance, pairs, shrinkage=0.1)[:, :size], to_shape)


def choose_kin(traits: Tensor, layout: Tensor, same_pose: float, count: int) -> Tensor:
    """Step 5: the most alike. Those in the same pose come last, for when others are too few."""
    kin = []
    for some in torch.arange(len(traits)).split(256):
        similarity = traits[some] @ traits[:_MOST_CANDIDATES].T
        similarity -= 2 * _near(layout[some], layout[:_MOST_CANDIDATES], same_pose)
        similarity[some[:, None] == torch.arange(similarity.shape[1])] = -torch.inf
        best = similarity.topk(min(count, similarity.shape[1] - 1)).indices
        kin.append(best[:, torch.arange(count) % best.shape[1]])
    return torch.cat(kin)


def _group_count(images: int, most: int) -> int:
    return min(most, images // _IMAGES_A_GROUP + 1)


def _less_local_means(rows: Tensor, places: Tensor, cells: int, draws: int = 8) -> Tensor:
    """Take away what goes with `places`: the mean over the cell around a random image's."""
    rest = torch.zeros_like(rows)
    for _ in range(draws):
        rest += centre_groups(rows, k_means(places, _group_count(len(rows), cells), iterations=0))
    return rest / draws


def _near(queries: Tensor, places: Tensor, share: float) -> Tensor:
    """For each query, which of `places` are among the nearest `share`. Ties are not."""
    distances = torch.cdist(queries, places)
    return distances < distances[:, :512].quantile(share, dim=1, keepdim=True) - 1e-2
