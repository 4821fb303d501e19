"""One object's way round, where the poses' names give an angle."""

import re

import numpy as np
from numpy.typing import NDArray

from unbraid.data.imageset import ImageSet

_FEWEST, _MOST = 6, 720
_NUMBER = re.compile(r"(?:(?<!\w)-)?\d{1,9}(?:\.\d+)?")
_RENDERED = re.compile(r"/az\d+_el-?\d+\.png$")  # As `shape render` names its views.


def one_turn(data: ImageSet) -> NDArray[np.int64]:
    """An image at each angle, in order, or none. The angle is the number in the poses' names that
    takes the most values, and the others stay as near to their medians as they can."""
    none, poses = np.zeros(0, np.int64), data.poses
    if poses is None:
        if not all(map(_RENDERED.search, data.names)):
            return none
        poses = np.array([name.rpartition("/")[2] for name in data.names])
    names, pose_of = np.unique(poses, return_inverse=True)
    found = [_NUMBER.findall(name) for name in names]
    if len(set(map(len, found))) > 1 or not found[0]:
        return none
    numbers = np.array(found, float)[pose_of]
    column = int(np.argmax([len(np.unique(values)) for values in numbers.T]))
    angles, others = numbers[:, column], np.delete(numbers, column, axis=1)
    if not _FEWEST <= len(np.unique(angles)) <= _MOST:
        return none
    # Objects' angles need not agree, so the one with the most images gives all that it has.
    labels = np.zeros(len(data), np.int64) if data.labels is None else data.labels
    stranger = labels != np.bincount(labels).argmax()
    usual = np.quantile(others, 0.5, axis=0, method="nearest")
    order = np.lexsort((*np.abs(others - usual).T[::-1], stranger, angles))
    return order[np.unique(angles[order], return_index=True)[1]]
