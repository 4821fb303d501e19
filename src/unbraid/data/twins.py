"""Twins: one picture saved more than once, as a thumbnail or at another quality."""

import hashlib

import numpy as np
from numpy.typing import NDArray
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet
from unbraid.sizes import area, sides

Signatures = NDArray[np.int8]
"""N x SIGNATURE_BYTES. Models store them, so a change here needs a new format version."""

SIGNATURE_BYTES = 48
_SIDE = 16
_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
_COARSE, _FINE, _COLOUR = 14, 19, 5
_LENGTH = 200
"""Of the cosine coefficients, once they are divided by the picture's contrast."""
_WEIGHTS = np.array([1] * (SIGNATURE_BYTES - 5) + [1, 2, 2, 2], np.float32)
_RADIUS = 10
"""Saving a picture again moves its signature less than this, and most look-alikes lie further."""
_SHIFT, _MOST_SHIFT = 1500, 40
"""A small copy is cropped up to half a pixel off, which adds about `_SHIFT` / its side."""
_NEIGHBOURS = 8


def signatures(images: ImageSet) -> Signatures:
    """A few numbers an image, close for twins, and too few to draw the picture from."""
    from scipy.fft import dctn

    parts = [np.zeros((0, SIGNATURE_BYTES - 1), np.int8)]
    for batch in images.batches(max(1, 2**20 // area(images.size))):
        small = F.adaptive_avg_pool2d(batch, _SIDE).numpy() * 255
        planes = np.einsum("yc,nchw->nyhw", _YCBCR, small)
        parts.append(_summary(dctn(planes, axes=(2, 3), norm="ortho") / _SIDE))
    found = np.concatenate(parts)
    # Blank pictures all look alike, so only exact copies are their twins.
    for row in np.flatnonzero(found[:, -4] == -128):
        digest = hashlib.shake_128(str(images.hashes[row]).encode()).digest(found.shape[1])
        found[row] = np.frombuffer(digest, np.int8)
    sizes = np.full((len(images), 2), sides(images.size)) if images.sizes is None else images.sizes
    shift = np.where(sizes[:, 0] == sizes[:, 1], _SHIFT / 4, _SHIFT) / sizes.min(axis=1)
    return np.column_stack([found, shift.clip(max=_MOST_SHIFT).round().astype(np.int8)])


def _summary(spectra: NDArray[np.float64]) -> Signatures:
    """The coarsest waves, sums of finer ones, the contrast and the mean colour."""
    frequency = np.hypot(*np.indices((_SIDE, _SIDE))).ravel()
    waves = spectra.reshape(len(spectra), 3, -1)[:, :, np.argsort(frequency, kind="stable")]
    mean, light, colour = waves[:, :, 0], waves[:, 0, 1:], waves[:, 1:, 1 : _COLOUR + 1]
    fine = light[:, _COARSE : _COARSE + 6 * _FINE].reshape(len(waves), -1, _FINE).sum(axis=1)
    shape = np.hstack([light[:, :_COARSE], colour.reshape(len(waves), -1), fine])
    contrast = np.linalg.norm(shape, axis=1, keepdims=True).clip(min=0.5)
    numbers = [_LENGTH * shape / contrast, 40 * np.log(2 * contrast) - 128, mean - [128, 0, 0]]
    return np.hstack(numbers).round().clip(-128, 127).astype(np.int8)


def have_twins(these: Signatures, among: Signatures) -> NDArray[np.bool_]:
    """Which of `these` have a twin, or an exact copy, among the others."""
    return np.asarray((_nearest(these, np.unique(among, axis=0)) >= 0).any(axis=1))


def twin_groups(found: Signatures) -> NDArray[np.int64]:
    """A number for each image, equal for twins."""
    distinct, place = np.unique(found, axis=0, return_inverse=True)
    near = _nearest(distinct, distinct)
    groups = _components(near)
    # Slow footage chains pictures that are nothing alike. There each keeps only its nearest.
    first = np.unique(groups, return_index=True)[1][groups]
    drift = np.linalg.norm(_points(distinct) - _points(distinct[first]), axis=1)
    near[np.isin(groups, groups[drift > _RADIUS + _MOST_SHIFT]), 2:] = -1
    return _components(near)[place.ravel()]


def _nearest(these: Signatures, among: Signatures) -> NDArray[np.int64]:
    """For each of `these`, the positions of the nearest others, or -1 for one that is no twin."""
    from scipy.spatial import KDTree

    # The last number is the shift, which counts only between pictures of different sizes.
    own, theirs = these[:, -1:], np.append(among[:, -1], 0)
    reach = _RADIUS + max(own.max(initial=0), theirs.max())
    distance, near = KDTree(_points(among)).query(
        _points(these), _NEIGHBOURS, eps=1, distance_upper_bound=reach
    )
    shift = np.where(own == theirs[near], 0, np.maximum(own, theirs[near]))
    return np.where(distance < _RADIUS + shift, near, -1)


def _points(found: Signatures) -> NDArray[np.float32]:
    return found[:, :-1] * _WEIGHTS


def _components(near: NDArray[np.int64]) -> NDArray[np.int64]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, ranks = np.nonzero(near >= 0)
    links = coo_array((np.ones(len(rows)), (rows, near[rows, ranks])), (len(near), len(near)))
    return connected_components(links, directed=False)[1].astype(np.int64)
