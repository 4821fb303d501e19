"""Which training images a stage sees, and how often."""

import numpy as np
from numpy.typing import NDArray

from unbraid.data.grouping import rank_in_class, round_robin
from unbraid.data.splits import classes_are_fine
from unbraid.methods.stage import Chooser

_MOST_REPEATS = 8


def affordable_images(
    count: int, labels: NDArray[np.int64] | None, limit: int
) -> NDArray[np.int64]:
    """At most `limit` of `count` images. A larger limit keeps all that a smaller one chose."""
    random = np.random.default_rng(0)
    order = random.permutation(count)
    if labels is not None and classes_are_fine(labels):
        # A class teaches what it shares only through several of its images, so the classes
        # add 16 each, round-robin.
        queue = random.permutation(int(labels.max()) + 1)[labels[order]]
        order = order[np.lexsort((queue, rank_in_class(labels[order]) // 16))]
    else:
        order = round_robin(order, labels)
    return np.sort(order[:limit])


def balanced(images: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Repeat rare classes' images, so that a class's share goes with the root of its size."""
    sizes = np.bincount(labels[images])
    repeats = np.sqrt(sizes.max() / sizes[labels[images]]).clip(max=_MOST_REPEATS)
    return np.repeat(images, repeats.round().astype(np.int64))


def classmates(images: NDArray[np.int64], labels: NDArray[np.int64], count: int = 1) -> Chooser:
    """Gives each image `count` companions: any of `images` that are of its class."""
    images = np.unique(images)
    by_class = images[np.argsort(labels[images], kind="stable")]
    sizes = np.bincount(labels[images])
    starts = sizes.cumsum() - sizes

    def choose(rows: NDArray[np.int64], random: np.random.Generator) -> NDArray[np.int64]:
        classes = np.tile(labels[rows], (count, 1))
        return by_class[starts[classes] + random.integers(sizes[classes])]

    return choose
