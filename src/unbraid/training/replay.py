"""What a fine-tuned run keeps of the model that it starts from, besides the weights."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unbraid.console import say
from unbraid.data.imageset import ImageSet, Pixels, to_bytes
from unbraid.model import Model
from unbraid.storage import read_tensors, write_tensors

_MOST_CLASSES, _MOST_IMAGES, _FEWEST_EACH = 256, 4096, 16


@dataclass(frozen=True)
class Replay:
    """The old model's own drawings of the classes that the new data lacks.

    Training on them beside the new images keeps those classes from being forgotten.
    """

    pixels: Tensor
    """Equally many for each class, class after class."""
    classes: list[str]
    hashes: Tensor
    """Of the old model's training images."""

    @staticmethod
    def draw(parent: Model, data: ImageSet) -> "Replay":
        classes = sorted(set(parent.classes) - set(data.classes))
        if len(classes) > _MOST_CLASSES:
            say(f"The old model's {len(classes):,} other classes are too many to keep by name.")
            classes = []
        usual = len(data) // max(len(data.classes), 1)
        each = min(max(usual, _FEWEST_EACH), _MOST_IMAGES // max(len(classes), 1))
        contents, random = parent.code_bank.samples.content, np.random.default_rng(0)
        drawings = [torch.empty(0, *data.pack.shape[1:], dtype=torch.uint8)]
        for name in classes:
            content = contents[torch.from_numpy(random.integers(len(contents), size=each))]
            codes = parent.class_codes(name, each).replace(content=content)
            drawings.append(to_bytes(parent.decode(codes)))
        return Replay(torch.cat(drawings), classes, parent.code_bank.hashes)

    @staticmethod
    def read(path: Path) -> "Replay":
        tensors, facts = read_tensors(path)
        return Replay(tensors["pixels"], facts["classes"], tensors["hashes"])

    def write(self, path: Path) -> None:
        write_tensors(path, {"pixels": self.pixels, "hashes": self.hashes}, classes=self.classes)

    def beside(self, data: ImageSet) -> ImageSet:
        """The training images, followed by the drawings."""
        if not self.classes or data.labels is None:
            return data
        count = len(self.pixels)
        labels = len(data.classes) + np.arange(count) // (count // len(self.classes))
        return replace(
            data,
            pack=_Joined(data.pack, self.pixels.numpy()),
            rows=np.concatenate([data.rows, data.pack.shape[0] + np.arange(count)]),
            names=data.names + [""] * count,
            hashes=np.concatenate([data.hashes, np.arange(count)]),
            classes=(*data.classes, *self.classes),
            labels=np.concatenate([data.labels, labels]),
            poses=None,
            landmarks=None,
        )


class _Joined:
    """Two packs indexed as one, without reading the first into memory."""

    def __init__(self, first: Pixels, second: Pixels) -> None:
        self.first, self.second = first, second
        self.shape = (first.shape[0] + second.shape[0], *first.shape[1:])

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        count = self.first.shape[0]
        pixels, early = np.empty((len(rows), *self.shape[1:]), np.uint8), rows < count
        pixels[early] = self.first[rows[early]]
        pixels[~early] = self.second[rows[~early] - count]
        return pixels
