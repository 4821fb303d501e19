"""The images, ground truth and instruments that every model is measured with."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unbraid.data.grouping import members
from unbraid.data.imageset import ImageSet
from unbraid.data.splits import MANY_CLASSES
from unbraid.evaluation.metrics.duplicates import clusters, near_duplicates, splits
from unbraid.evaluation.metrics.face_models import FaceModels
from unbraid.evaluation.metrics.features import Features
from unbraid.evaluation.metrics.lpips import Lpips
from unbraid.evaluation.metrics.sampling import (
    batches,
    even_sample,
    has_classes,
    partners,
    translate,
    unlike,
)
from unbraid.evaluation.metrics.score import Array
from unbraid.model.translation import Translator
from unbraid.nn.pretrained import DINOV2, INCEPTION

DEFAULT_SAMPLES = 256
_POOL = 2048
_POOL_PER_CLASS = 16


@dataclass(frozen=True)
class Split:
    """Real images in two parts with nothing in common."""

    known: ImageSet
    """What a classifier learns from and FID compares with. Labelled as the pool is."""
    tested: Array
    """Positions in the pool, for the model to translate."""
    source: str
    """Where `known` came from, in words."""


@dataclass
class EvaluationSet:
    """Nothing here depends on a model, so all models meet the same pairs."""

    images: ImageSet
    training: ImageSet | None = None
    seed: int = 0
    samples: int = DEFAULT_SAMPLES
    objects: bool | None = None
    """Whether a class is one object or person rather than a category. None: judge by the data."""
    faces: bool = False
    face_models: FaceModels | None = None
    device: torch.device | str = "cpu"

    def __post_init__(self) -> None:
        self.size = self.images.size
        self.floors: dict[str, dict[str, Array]] = {}
        """By metric, the errors of answers that need no model, once they are measured."""
        if self.objects is None or not has_classes(self.images):
            self.objects = self._looks_like_objects()

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that a score does not depend on which others are run."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    @cached_property
    def pool(self) -> ImageSet:
        """The images, or a sample of them that keeps enough of each class that it takes."""
        images, rng, count = self.images, self.rng("pool"), max(_POOL, 2 * self.samples)
        if images.labels is not None and len(images) > count:
            order = rng.permutation(np.unique(images.labels))
            taken = np.minimum(np.bincount(images.labels)[order], _POOL_PER_CLASS)
            kept = order[np.cumsum(taken) - taken < count]
            images = images.subset(np.flatnonzero(np.isin(images.labels, kept)))
        return images.subset(even_sample(images, count, rng))

    @cached_property
    def near(self) -> Array:
        return near_duplicates(self.pool)

    @cached_property
    def units(self) -> Array:
        """What intervals resample: each pool image's object, else its near-duplicates' cluster."""
        if self.objects and self.pool.labels is not None:
            return self.pool.labels
        return clusters(self.near)

    def pairs(self, purpose: str, count: int) -> tuple[Array, Array]:
        """Up to `count` different pool images, each with a partner of another class."""
        rng = self.rng(purpose)
        first = rng.permutation(even_sample(self.pool, count, rng))
        return first, partners(first, unlike(self.pool), rng)

    def real(self, rows: Array) -> Iterator[Tensor]:
        return (self.pool.images(rows[part]) for part in batches(len(rows), self.size))

    def translated(self, model: Translator, contents: Array, styles: Array) -> Iterator[Tensor]:
        pairs = zip(self.real(contents), self.real(styles), strict=True)
        return (translate(model, content, style) for content, style in pairs)

    @cached_property
    def split(self) -> Split:
        """Training images against the pool if they have its classes; else the pool's halves."""
        pool, everyone = self.pool, np.arange(len(self.pool))
        if (known := self._training_like_pool()) is not None:
            return Split(known, everyone, "training images")
        targets = pool.labels if pool.labels is not None else np.zeros_like(everyone)
        half, tested = next(splits(targets, self.near, 2, self.rng("halves")))
        return Split(pool.subset(half), tested, "the other half of the evaluated images")

    @cached_property
    def landmarks(self) -> Array | None:
        """Of the pool, NaN where no face was found."""
        return self.landmarks_of(self.pool)

    def landmarks_of(self, images: ImageSet) -> Array | None:
        if self.face_models is None:
            return images.landmarks
        return self.face_models(images.batches(8)).landmarks

    @property
    def has_landmarks(self) -> bool:
        return self.face_models is not None or self.images.landmarks is not None

    @property
    def landmark_source(self) -> str:
        return "dlib's 68 landmarks" if self.face_models else "the data's own landmarks"

    @cached_property
    def lpips(self) -> Lpips:
        return Lpips(self.device)

    @cached_property
    def inception(self) -> Features:
        return Features(INCEPTION, self.size, self.device)

    @cached_property
    def dinov2(self) -> Features:
        return Features(DINOV2, self.size, self.device)

    def _looks_like_objects(self) -> bool:
        images = self.images
        if images.labels is None or not has_classes(images):
            return False
        if len(images.classes) >= MANY_CLASSES:
            return True
        if images.poses is not None:
            views = set(zip(images.labels.tolist(), images.poses.tolist(), strict=True))
            return 2 * len(views) > len(images)
        trained = class_names(self.training) if self.training else set()
        return bool(trained) and trained.isdisjoint(class_names(images))

    def _training_like_pool(self) -> ImageSet | None:
        if not self.training:
            return None
        known = self.training.subset(
            np.flatnonzero(~np.isin(self.training.hashes, self.images.hashes))
        )
        if self.pool.labels is None:
            return known if len(known) >= min(len(self.pool) // 2, self.samples) else None
        if known.labels is None or not class_names(self.pool) <= class_names(known):
            return None
        number = {self.pool.classes[label]: label for label in members(self.pool.labels)}
        labels = np.array([number.get(name, -1) for name in known.classes])[known.labels]
        relabelled = replace(known, classes=self.pool.classes, labels=labels)
        return relabelled.subset(np.flatnonzero(labels >= 0))


def class_names(images: ImageSet) -> set[str]:
    """The classes that the images do have."""
    return set() if images.labels is None else {images.classes[i] for i in np.unique(images.labels)}
