"""Content codes that start near the pose, so that the generator need not find it first."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet
from unbraid.nn.linalg import centre_groups, pca
from unbraid.pictures.resizing import resized

_SIDE, _MOST_COMPONENTS, _BATCH = 32, 24, 256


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
    variances, axes = pca(maps)
    codes = maps @ axes.flip(1)[:, : min(size, _MOST_COMPONENTS)].float()
    return F.pad(codes / (variances[-1].float().sqrt() + 1e-6), (0, size - codes.shape[1]))
