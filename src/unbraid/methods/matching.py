"""Groups of images in a like pose, and a one-to-one matching of images from group to group."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.nn.tables import class_means

_NEIGHBOURS, _DIFFUSIONS, _STEPS_EACH, _MEAN_SHIFTS = 20, 20, 10, 10
_IMAGES_A_GROUP = 8
_TEMPERATURE, _DOUBT, _BALANCINGS, _OWN_GROUP = 0.05, 0.2, 2, 1e-6


def pose_coordinates(outline: Tensor, count: int) -> Tensor:
    """The slowest modes of diffusion between near outlines. Distance alone would mix pose with
    shape, but chains of neighbours lead through all the shapes of one pose."""
    images = len(outline)
    near = torch.cdist(outline, outline).topk(min(_NEIGHBOURS + 1, images), largest=False).indices
    links = torch.zeros(images, images).scatter_(1, near, 1.0)
    links = links + links.T
    scales = links.sum(1).rsqrt()
    spread, modes = (scales[:, None] * links * scales).to_sparse(), torch.randn(images, count)
    for _ in range(_DIFFUSIONS):
        for _ in range(_STEPS_EACH):
            modes = modes + spread @ modes
        modes = torch.linalg.qr(modes).Q
    return F.normalize(modes)


def groups_of(places: Tensor, most: int, shifts: int = _MEAN_SHIFTS) -> Tensor:
    """Each image's group, by k-means from random images. Each call cuts differently."""
    seeds = torch.randperm(len(places))[: group_count(len(places), most)]
    groups = torch.cdist(places, places[seeds]).argmin(1)
    for _ in range(shifts):
        groups = torch.cdist(places, class_means(places, groups)).argmin(1)
    return groups


def group_count(images: int, most: int) -> int:
    return min(most, images // _IMAGES_A_GROUP + 1)


def less_group_means(values: Tensor, groups: Tensor) -> Tensor:
    return values - class_means(values, groups)[groups]


def matches(traits: Tensor, groups: Tensor, welcome: Tensor) -> Tensor:
    """N x N weights, by Sinkhorn's scaling: every image gives and takes one share in each other
    group, so that no pose can keep to itself. Poor matches then count for less.

    `traits` have unit length, and `welcome` is each pair's weight beforehand.
    """
    inside, unlikeness = F.one_hot(groups).float(), 1 - traits @ traits.T
    weights = (unlikeness / -_TEMPERATURE).exp_().mul_(welcome).fill_diagonal_(0)
    for _ in range(_BALANCINGS):
        weights /= (inside.T @ weights + 1e-20)[groups]
        weights /= (weights @ inside + 1e-20)[:, groups]
    weights *= torch.where(groups[:, None] == groups, _OWN_GROUP, 1)
    return weights.mul_((unlikeness / -_DOUBT).exp_())
