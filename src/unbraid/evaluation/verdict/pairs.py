"""Partners for the images under test, from among themselves or else from the training images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.sampling import even_sample, median_image
from unbraid.evaluation.metrics.score import Array

_ENOUGH_TO_CHOOSE_FROM = 4

Fits = Callable[[ImageSet, int], Array]
"""Which images of a set may be the partner of the image under test at a position."""


@dataclass(frozen=True)
class Questions:
    """Translations whose right answer is a real image, with answers that need no model."""

    content: Tensor
    style: Tensor
    truth: Tensor
    pose_median: Tensor | None
    """The median training image in the right pose. None where content is the truth itself."""
    units: Array


class Partners:
    def __init__(self, tested: ImageSet, trained: ImageSet, count: int) -> None:
        self.tested, self.trained, self.rng = tested, trained, np.random.default_rng(0)
        self.rows = np.resize(self.rng.permutation(even_sample(tested, count, self.rng)), count)
        """The positions under test. Those of a small set recur, each time with other partners."""

    def units(self, rows: Array) -> Array:
        """What counts as one sample for an interval: a class if there are many, else an image."""
        labels = self.tested.labels
        many = labels is not None and len(np.unique(labels[self.rows])) >= 8
        return labels[rows] if labels is not None and many else rows

    def strangers(self) -> Tensor:
        """For each row, an image of another class, or just another image."""
        found = (self._draw(self._stranger, row) for row in self.rows)
        return torch.cat([self.trained.images([0]) if one is None else one for one in found])

    def questions(self) -> Questions | None:
        """Each row drawn from a classmate's style, and the content of a stranger in its pose.

        Without poses, it gives its own content.
        """
        if self.tested.labels is None or self.trained.labels is None:
            return None
        posed = self.tested.poses is not None and self.trained.poses is not None
        rows, contents, styles = [], [], []
        for row in self.rows:
            style = self._draw(self._classmate, row)
            content = self._draw(self._posed_stranger, row) if posed else self.tested.images([row])
            if style is not None and content is not None:
                rows.append(row)
                contents.append(content)
                styles.append(style)
        if not rows:
            return None
        return Questions(
            torch.cat(contents),
            torch.cat(styles),
            self.tested.images(rows),
            torch.stack([self._pose_median(row) for row in rows]) if posed else None,
            self.units(np.array(rows)),
        )

    def _draw(self, fits: Fits, row: int) -> Tensor | None:
        own = np.flatnonzero(fits(self.tested, row))
        images, choices = self.tested, own
        if len(own) < _ENOUGH_TO_CHOOSE_FROM:
            others = np.flatnonzero(fits(self.trained, row))
            images, choices = (self.trained, others) if len(others) else (images, own)
        return images.images([self.rng.choice(choices)]) if len(choices) else None

    def _stranger(self, images: ImageSet, row: int) -> Array:
        other = images.hashes != self.tested.hashes[row]
        one_class = len(self.trained.classes) < 2
        return other if one_class else other & ~self._same_class(images, row)

    def _posed_stranger(self, images: ImageSet, row: int) -> Array:
        return self._stranger(images, row) & self._same_pose(images, row)

    def _classmate(self, images: ImageSet, row: int) -> Array:
        other = (images.hashes != self.tested.hashes[row]) & ~self._same_pose(images, row)
        return other & self._same_class(images, row)

    def _same_class(self, images: ImageSet, row: int) -> Array:
        # By name, since training numbers its classes anew.
        if images.labels is not None and self.tested.labels is not None:
            name = self.tested.classes[self.tested.labels[row]]
            if name in images.classes:
                return np.asarray(images.labels == images.classes.index(name))
        return np.zeros(len(images), bool)

    def _same_pose(self, images: ImageSet, row: int) -> Array:
        if images.poses is None or self.tested.poses is None:
            return np.zeros(len(images), bool)
        return np.asarray(images.poses == self.tested.poses[row])

    def _pose_median(self, row: int) -> Tensor:
        fitting = np.flatnonzero(self._posed_stranger(self.trained, row))
        pool = fitting if len(fitting) else np.arange(len(self.trained))
        return median_image(self.trained, self.rng.permutation(pool)[:31])
