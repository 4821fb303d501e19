"""What the data alone says: whether it is likely to work, and with which method."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.dataset import Dataset
from unbraid.data.grouping import rank_in_class
from unbraid.data.imageset import ImageSet
from unbraid.data.splits import classes_are_fine
from unbraid.evaluation.metrics.sampling import even_sample, has_classes
from unbraid.evaluation.metrics.score import Array
from unbraid.evaluation.verdict.features import outlines, resized

# docs/verdict.md gives what real data sets measure, on both sides of each limit.
FEW_IMAGES = 100
_SHARED_BY_ALL, _SHARED_BY_SOME = 0.055, 0.3
LEAST_LABEL_SIGNAL = 3.0
_BROAD_CLASS, _MOST_VIEWS = 50, 500

_COMPARED, _LABELS_TESTED, _FEWEST_LABELS_TESTED, _SHUFFLES = 256, 1024, 30, 64

NOTHING_IN_COMMON = (
    "The images have no layout in common, as with whole scenes or mixed objects. "
    "Use one kind of subject, and crop each image so that it fills the frame."
)
EMPTY_LABELS = (
    "Images of one class are no more alike than those of different classes, so the labels seem "
    "to mean nothing. Check that they belong to these files, or train with --labels none."
)


def data_cautions(dataset: Dataset) -> list[str]:
    """Why the data is unlikely to give a useful model, if it is."""
    images, cautions = dataset.train, []
    count = different_images(images)
    if count < FEW_IMAGES:
        cautions.append(
            f"Different images to train on: only {count}. A model will probably learn them by "
            "heart, and fail on others. A few hundred give a rough result."
        )
    if count > 1 and nothing_in_common(images):
        cautions.append(NOTHING_IN_COMMON)
    if (signal := label_signal(images)) is not None and signal < LEAST_LABEL_SIGNAL:
        cautions.append(EMPTY_LABELS)
    return cautions


def default_method(images: ImageSet, offline: bool = False) -> str:
    """The method that measures best on such data. `offline` prefers `lord` to a download."""
    if images.labels is None or np.bincount(images.labels).max(initial=0) < 2:
        return "kin"
    return "overlord" if _classes_are_broad(images) and not offline else "lord"


def _classes_are_broad(images: ImageSet) -> bool:
    """Whether there are a few large classes, other than single objects in known poses."""
    if not has_classes(images) or classes_are_fine(images.labels):
        return False
    # More poses than a turntable gives are pairings between domains, as of sketches and photos.
    least = _BROAD_CLASS if images.poses is None else _MOST_VIEWS
    return len(images) >= least * len(images.classes)


def different_images(images: ImageSet) -> int:
    return len(np.unique(images.hashes))


def shared_layout(images: ImageSet) -> tuple[float, float]:
    """How well an image's outlines match the others' on average, and its best tenth's."""
    distinct = images.subset(np.unique(images.hashes, return_index=True)[1])
    sample = distinct.subset(even_sample(distinct, _COMPARED, np.random.default_rng(0)))
    rows = torch.cat([outlines(batch, cells=6) for batch in sample.batches(32)])
    matches = (rows @ rows.T).fill_diagonal_(torch.nan)
    return float(matches.nanmean()), float(matches.nanquantile(0.9, dim=1).median())


def nothing_in_common(images: ImageSet) -> bool:
    # An object that spins has no average layout, yet each of its poses recurs.
    with_all, with_some = shared_layout(images)
    return with_all < _SHARED_BY_ALL and with_some < _SHARED_BY_SOME


def label_signal(images: ImageSet) -> float | None:
    """By how many standard deviations the classes differ more than with their labels shuffled.

    None where there are too few classmates to tell.
    """
    if images.labels is None:
        return None
    rng = np.random.default_rng(0)
    rows = _with_classmates(images.labels, rng)
    classes, labels = np.unique(images.labels[rows], return_inverse=True)
    if len(classes) < 2 or len(rows) - len(classes) < _FEWEST_LABELS_TESTED:
        return None
    features = torch.cat([_appearance(batch) for batch in images.subset(rows).batches(32)])
    features -= features.mean(dim=0)
    # Whitened, so that a smile weighs as much as the backdrop's colour.
    axes = torch.linalg.eigh(features.T @ features).eigenvectors[:, -min(64, len(rows) // 3) :]
    components, sizes = F.normalize(features @ axes, dim=0), torch.from_numpy(np.bincount(labels))

    def between_classes(labels: Array) -> float:
        sums = torch.zeros(len(classes), components.shape[1])
        sums.index_add_(0, torch.from_numpy(labels), components)
        return float((sums.square().sum(dim=1) / sizes).sum())

    shuffled = [between_classes(rng.permutation(labels)) for _ in range(_SHUFFLES)]
    return float((between_classes(labels) - np.mean(shuffled)) / max(np.std(shuffled), 1e-6))


def _with_classmates(labels: Array, rng: np.random.Generator) -> Array:
    """A sample that takes the classes in turn, eight images at a time."""
    order = rng.permutation(np.flatnonzero(np.bincount(labels)[labels] > 1))
    turns = np.lexsort((labels[order], rank_in_class(labels[order]) // 8))
    return np.sort(order[turns[:_LABELS_TESTED]])


def _appearance(images: Tensor) -> Tensor:
    return torch.cat([resized(images, 6).flatten(1) / 4, outlines(images)], dim=1)
