"""Distances between landmarks, and the head pose that 68 of them imply."""

import numpy as np
from scipy.spatial.transform import Rotation

from unbraid.evaluation.metrics.score import Array

# Errors are given in pixels of an image of this side, the papers' CelebA crop.
LANDMARK_SIDE = 128

# A rough average head in millimetres: x to the right, y down, z away from the camera. It leaves
# out the mouth, chin and brows, which move with the expression.
HEAD = {
    0: (-72, 6, 68),
    16: (72, 6, 68),
    2: (-67, 44, 60),
    14: (67, 44, 60),
    36: (-45, 0, 0),
    45: (45, 0, 0),
    39: (-17, 1, -6),
    42: (17, 1, -6),
    27: (0, -1, -18),
    30: (0, 34, -38),
    33: (0, 46, -25),
    31: (-14, 42, -17),
    35: (14, 42, -17),
}


def landmark_error(first: Array, second: Array) -> Array:
    """Root mean square over the coordinates of each pair of K x 2 landmarks."""
    return LANDMARK_SIDE * np.sqrt(np.square(first - second).mean(axis=(-2, -1)))


def head_pose(landmarks: Array) -> Array:
    """Yaw, pitch and roll in degrees, N x 3, by fitting a scaled orthographic view of `HEAD`."""
    head = np.array(list(HEAD.values()), dtype=np.float64)
    seen = landmarks[:, list(HEAD)]
    views = np.linalg.pinv(head - head.mean(axis=0)) @ (seen - seen.mean(axis=1, keepdims=True))
    left, _, right = np.linalg.svd(views.transpose(0, 2, 1), full_matrices=False)
    across, down = (left @ right).transpose(1, 0, 2)
    rotations = Rotation.from_matrix(np.stack([across, down, np.cross(across, down)], axis=1))
    return rotations.as_euler("yxz", degrees=True)


def angle_error(first: Array, second: Array) -> Array:
    return np.abs((first - second + 180) % 360 - 180)
