"""Groups of images in a like pose, and a one-to-one matching of images from group to group."""

import torch
from torch import Tensor
from torch.nn import functional as F

_NEIGHBOURS, _DIFFUSIONS, _STEPS_EACH, _MEAN_SHIFTS = 20, 20, 10, 10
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


def groups_of(places: Tensor, count: int, shifts: int = _MEAN_SHIFTS) -> Tensor:
    """N x `count` memberships, by k-means from random images. Each call cuts differently."""
    centres = places[torch.randperm(len(places))[:count]]
    for _ in range(shifts + 1):
        inside = F.one_hot(torch.cdist(places, centres).argmin(1), count).float()
        centres = means_of(places, inside)
    return inside


def means_of(values: Tensor, groups: Tensor) -> Tensor:
    return F.normalize(groups.T, p=1) @ values


def matches(traits: Tensor, groups: Tensor, welcome: Tensor) -> Tensor:
    """N x N weights, by Sinkhorn's scaling: every image gives and takes one share in each other
    group, so that no pose can keep to itself. Poor matches then count for less.

    `traits` have unit length, and `welcome` is each pair's weight beforehand.
    """
    group, unlikeness = groups.argmax(1), 1 - traits @ traits.T
    weights = (unlikeness / -_TEMPERATURE).exp_().mul_(welcome).fill_diagonal_(0)
    for _ in range(_BALANCINGS):
        weights /= (groups.T @ weights + 1e-20)[group]
        weights /= (weights @ groups + 1e-20)[:, group]
    weights *= torch.where(group[:, None] == group, _OWN_GROUP, 1)
    return weights.mul_((unlikeness / -_DOUBT).exp_())
