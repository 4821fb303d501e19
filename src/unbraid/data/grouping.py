"""Grouping images by class, and ordering them so that the first few cover the classes evenly."""

import numpy as np
from numpy.typing import NDArray


def members(labels: NDArray[np.int64]) -> dict[int, NDArray[np.int64]]:
    """The positions of each label."""
    order = np.argsort(labels, kind="stable")
    names, starts = np.unique(labels[order], return_index=True)
    return dict(zip(names.tolist(), np.split(order, starts[1:]), strict=False))


def round_robin(order: NDArray[np.int64], labels: NDArray[np.int64] | None) -> NDArray[np.int64]:
    """`order`, with every class's first image ahead of any class's second, and so on."""
    if labels is None:
        return order
    return order[np.argsort(rank_in_class(labels[order]), kind="stable")]


def rank_in_class(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each entry, how many of its class come before it."""
    by_class = np.argsort(labels, kind="stable")
    rank = np.empty_like(labels)
    rank[by_class] = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return rank
