"""Finding near-duplicate images, and splitting a set so that they never straddle the split."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch.nn import functional as F

from unbraid.data.grouping import members
from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.sampling import batches
from unbraid.evaluation.metrics.score import Array

# Distances between thumbnails, as shares of the set's median distance.
_NEAR = 0.15
_NEAR_IN_SEQUENCE = 0.5
_FRAMES_APART = 3


def near_duplicates(images: ImageSet) -> Array:
    """N x N, true where two images look nearly the same or are neighbouring frames of a clip."""
    rows = np.arange(len(images))
    thumbnails = torch.cat(
        [
            F.adaptive_avg_pool2d(images.images(rows[part]), 16).flatten(1)
            for part in batches(len(rows), images.size)
        ]
    )
    thumbnails -= thumbnails.mean(dim=0)
    some = thumbnails[:: len(rows) // 512 + 1]
    typical = float(torch.pdist(some).median()) if len(some) > 1 else 0.0
    near = torch.cat(
        [torch.cdist(part, thumbnails) < _NEAR * typical for part in thumbnails.split(256)]
    ).numpy()
    near |= images.hashes[:, None] == images.hashes
    if images.poses is None:  # Views with known poses are in order too, but are not footage.
        for gap in range(1, _FRAMES_APART + 1):
            distance = (thumbnails[gap:] - thumbnails[:-gap]).norm(dim=1).numpy()
            close = distance < _NEAR_IN_SEQUENCE * typical
            if images.labels is not None:
                close &= images.labels[gap:] == images.labels[:-gap]
            near[rows[gap:], rows[:-gap]] |= close
    return near | near.T


def clusters(near: Array) -> Array:
    """A number for each image, equal for those that a chain of near-duplicates joins."""
    return connected_components(csr_array(near), directed=False)[1]


def splits(
    targets: Array,
    near: Array,
    folds: int,
    rng: np.random.Generator,
    groups: Array | None = None,
) -> Iterator[tuple[Array, Array]]:
    """Training and test positions of each fold. Nothing trained on is near anything tested.

    With `groups`, whole groups are dealt to the folds. Otherwise each target's images are lined
    up, cluster by cluster, and cut into runs; so a clip that is one cluster is cut by time.
    """
    fold = np.empty(len(targets), dtype=np.int64)
    if groups is not None:
        names, group = np.unique(groups, return_inverse=True)
        fold = rng.permutation(len(names))[group] % folds
    else:
        place = rng.permutation(len(targets))[clusters(near)]
        for positions in members(targets).values():
            lined_up = positions[np.argsort(place[positions], kind="stable")]
            runs = np.arange(len(positions)) * folds // len(positions)
            fold[lined_up] = (runs + rng.integers(folds)) % folds
    for tested in (fold == number for number in range(folds)):
        yield np.flatnonzero(~tested & ~near[tested].any(axis=0)), np.flatnonzero(tested)
