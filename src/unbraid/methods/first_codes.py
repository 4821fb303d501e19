"""Codes that start near the pose and the object, so that the generator need not find those."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.priors import project
from unbraid.methods.kinship.descriptors import Descriptors
from unbraid.methods.kinship.search import KinshipSettings, find_kin, first_poses
from unbraid.nn.linalg import centre_groups, main_components
from unbraid.pictures.resizing import resized

_SIDE, _BATCH = 32, 256


def outlines(images: Tensor) -> Tensor:
    """Where edges are, whatever their colours."""
    images = resized(images, _SIDE)
    down, across = (images.diff(1, axis).abs().amax(1, keepdim=True) for axis in (2, 3))
    edges = F.pad(down, (0, 0, 0, 1)) + F.pad(across, (0, 1))
    return F.avg_pool2d((8 * edges).tanh(), 2).flatten(1)


def first_content(data: ImageSet, rows: NDArray[np.int64], size: int) -> Tensor:
    """The main ways in which outlines differ within a class. The first has deviation 1."""
    assert data.labels is not None
    maps = torch.cat([outlines(batch) for batch in data.subset(rows).batches(_BATCH)])
    maps = centre_groups(
        maps, torch.from_numpy(np.unique(data.labels[rows], return_inverse=True)[1])
    )
    return main_components(maps, size)


def first_codes(images: Descriptors[Tensor], content_size: int, style_size: int) -> Codes:
    """Without labels: style is what like images share, and content how their layouts differ.
    Both have a mean square of 1."""
    traits, kin = find_kin(KinshipSettings(traits=style_size), images)
    style = F.normalize(traits[kin].mean(1)) * math.sqrt(style_size)
    # The constant keeps a typical pose from being blown up when its code is normalised.
    poses = F.pad(first_poses(images, kin, content_size - 1), (0, 1), value=0.5)
    spread = nn.init.orthogonal_(torch.empty(content_size, content_size))
    return Codes(project(poses @ spread, "instance_norm"), style)
