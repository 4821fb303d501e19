"""What a fine-tuned run keeps of the model that it starts from, besides the weights."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from unbraid.console import say
from unbraid.data.imageset import ImageSet, JoinedPixels, to_bytes
from unbraid.data.twins import SIGNATURE_BYTES
from unbraid.model import Model
from unbraid.storage import read_tensors, write_tensors

_MOST_CLASSES, _MOST_IMAGES, _FEWEST_EACH = 256, 4096, 16
_NO_SIGNATURES = torch.empty(0, SIGNATURE_BYTES, dtype=torch.int8)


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
    signatures: Tensor
    """Likewise, where it has them."""

    @staticmethod
    def draw(parent: Model, data: ImageSet) -> "Replay":
        classes = sorted(set(parent.classes) - set(data.classes))
        if len(classes) > _MOST_CLASSES:
            say(f"The old model's {len(classes):,} other classes are too many to keep by name.")
            classes = []
        usual = len(data) // max(len(data.classes), 1)
        each = min(max(usual, _FEWEST_EACH), _MOST_IMAGES // max(len(classes), 1))
        bank, drawings = parent.code_bank, [torch.empty(0, *data.pack.shape[1:], dtype=torch.uint8)]
        for name in classes:
            # Its own codes: a class is drawn less well in poses that are borrowed from others.
            own = bank.of_class(parent.classes.index(name))
            codes = own[torch.arange(each) % len(own)]
            drawings.append(to_bytes(parent.decode(codes)))
        signatures = _NO_SIGNATURES if bank.signatures is None else bank.signatures
        return Replay(torch.cat(drawings), classes, bank.hashes, signatures)

    @staticmethod
    def read(path: Path) -> "Replay":
        tensors, facts = read_tensors(path)
        signatures = tensors.get("signatures", _NO_SIGNATURES)
        return Replay(tensors["pixels"], facts["classes"], tensors["hashes"], signatures)

    def write(self, path: Path) -> None:
        tensors = {"pixels": self.pixels, "hashes": self.hashes, "signatures": self.signatures}
        write_tensors(path, tensors, classes=self.classes)

    def beside(self, data: ImageSet) -> ImageSet:
        """The training images, followed by the drawings."""
        if not self.classes or data.labels is None:
            return data
        count = len(self.pixels)
        labels = len(data.classes) + np.arange(count) // (count // len(self.classes))
        return replace(
            data,
            pack=JoinedPixels(data.pack, self.pixels.numpy()),
            rows=np.concatenate([data.rows, data.pack.shape[0] + np.arange(count)]),
            names=data.names + [""] * count,
            hashes=np.concatenate([data.hashes, np.arange(count)]),
            classes=(*data.classes, *self.classes),
            labels=np.concatenate([data.labels, labels]),
            poses=None,
            landmarks=None,
            sizes=None,
        )
