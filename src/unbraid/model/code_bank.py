"""The codes that a model keeps from its training images, in place of the images."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid.codes import CODE_NAMES, Codes
from unbraid.data.grouping import round_robin
from unbraid.data.imageset import ImageSet
from unbraid.data.turntable import one_turn

_FINAL_SAMPLES, _INTERIM_SAMPLES = 1024, 64


@dataclass(frozen=True)
class CodeBank:
    samples: Codes
    """Codes of some training images, with every class among them."""
    sample_classes: Tensor
    """Each sample's class number, or -1."""
    hashes: Tensor
    """Of all training images."""
    signatures: Tensor | None
    """Likewise, to know resized copies by. Models from before format 4 have none."""
    turn: Tensor | None = None
    """One object's content codes, in order all the way round, where the poses gave angles."""

    @staticmethod
    def collect(
        encode: Callable[[ImageSet], Codes],
        data: ImageSet,
        hashes: Tensor,
        signatures: Tensor,
        labelled: bool,
        final: bool,
    ) -> "CodeBank":
        order = np.random.default_rng(0).permutation(len(data))
        labels, count = np.full(len(data), -1), _FINAL_SAMPLES if final else _INTERIM_SAMPLES
        if labelled and data.labels is not None:
            labels, count = data.labels, max(count, len(data.classes))
            order = round_robin(order, labels)
        chosen = order[:count]
        samples = encode(data.subset(chosen))
        turn = encode(data.subset(rows)).content if len(rows := one_turn(data)) else None
        return CodeBank(samples, torch.from_numpy(labels[chosen]), hashes, signatures, turn)

    @staticmethod
    def from_tensors(tensors: Mapping[str, Tensor]) -> "CodeBank":
        samples = Codes(**{name: tensors[name] for name in CODE_NAMES if name in tensors})
        optional = tensors.get("signatures"), tensors.get("turn")
        return CodeBank(samples, tensors["classes"], tensors["hashes"], *optional)

    def tensors(self) -> dict[str, Tensor]:
        tensors = self.samples.present() | {"classes": self.sample_classes, "hashes": self.hashes}
        optional = {"signatures": self.signatures, "turn": self.turn}
        return tensors | {name: kept for name, kept in optional.items() if kept is not None}

    def of_class(self, number: int) -> Codes:
        return self.samples[self.sample_classes == number]


def as_one_class(examples: Codes, count: int, seed: int) -> Codes:
    """The examples' mean label code, `count` times, each time with a different style of theirs.

    Where there are too few styles, the rest are mixtures of them.
    """
    random = np.random.default_rng(seed)
    order = np.resize(random.permutation(len(examples)), count)
    codes = examples[torch.from_numpy(order)]
    if examples.label is not None:
        codes = codes.replace(label=examples.label.mean(0).expand(count, -1))
    if examples.style is not None and codes.style is not None and count > len(examples):
        weights = random.dirichlet(np.full(len(examples), 2 / len(examples)), count - len(examples))
        mixtures = torch.from_numpy(weights).float() @ examples.style
        codes = codes.replace(style=torch.cat([codes.style[: len(examples)], mixtures]))
    return codes
