"""What every method is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.methods.stage import Stage
from unbraid.nn.backbones import restoring
from unbraid.nn.detail import Detail
from unbraid.settings import Settings
from unbraid.sizes import Size


class MethodSettings(Settings):
    def shares(self) -> dict[str, float]:
        """The stages in order, each with its relative number of steps."""
        raise NotImplementedError

    def pretrained(self) -> list[str]:
        """The pretrained weights that training needs."""
        return []

    def allows_zero_content(self) -> bool:
        """Whether zero is a content code like any other."""
        return True

    def bottlenecks(self) -> dict[str, tuple[float, float]]:
        """For each limited code, the deviation of its noise and the weight of its squared norm."""
        return {}

    def for_labels(self, labels: NDArray[np.int64] | None) -> "MethodSettings":
        """These settings, with those left to `auto` decided."""
        return self

    def for_features(self, at_hand: bool) -> Self:
        """Likewise, by whether DINOv2's weights are at hand."""
        return self

    def for_outlines(self, recur: bool) -> Self:
        """Likewise, by whether the training images' outlines recur, as in views of objects."""
        return self


S = TypeVar("S", bound=MethodSettings)


class Trainable(nn.Module, ABC):
    """Whatever the training loop can train."""

    paper_epochs: ClassVar[int] = 250
    """The published length of training, over all stages."""

    @abstractmethod
    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        """The stages, given their lengths. `warm` says that the networks are already trained."""


class Method(Trainable, Generic[S]):
    """The constructor builds only what inference needs. `prepare` adds the rest."""

    name: ClassVar[str]
    settings_type: ClassVar[type[MethodSettings]]
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]
    """For each preset, the settings that differ from the defaults."""
    paper_size: ClassVar[int] = 64
    needs_labels: ClassVar[bool] = False

    def __init__(self, settings: S, size: Size) -> None:
        super().__init__()
        self.detail: Detail | None = None
        self.settings = settings
        self.size = size

    @classmethod
    def restored(cls, settings: S, size: Size, tensors: Mapping[str, Tensor]) -> Self:
        """The inference networks from their stored tensors. It downloads nothing."""
        with torch.random.fork_rng(devices=[]), restoring():
            method = cls(settings, size)
        method.load_state_dict(tensors)
        return method

    @abstractmethod
    def encode(self, images: Tensor) -> Codes: ...

    @abstractmethod
    def decode(self, codes: Codes) -> Tensor:
        """Images that may overshoot [0, 1]."""

    def projected(self, codes: Codes) -> Codes:
        """The nearest codes that the generator can be given."""
        return codes

    def prepare(self, data: ImageSet) -> None:
        """Add the code tables, losses and discriminators for training on `data`."""
        self.data = data
        self.labels = data.labels if self.needs_labels else None

    def adopt(self, codes: Codes) -> None:
        """Start any per-image codes from those that a trained model gave the training images."""


METHODS: dict[str, type[Method[Any]]] = {}
M = TypeVar("M", bound=type[Method[Any]])


def register(method: M) -> M:
    """Let every command find a method by its name."""
    METHODS[method.name] = method
    return method


def method_named(name: object) -> type[Method[Any]]:
    if not isinstance(name, str) or name not in METHODS:
        raise UnbraidError(f"There is no method {name!r:.60}. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]


def method_of(settings: object) -> tuple[str, dict[str, Any]]:
    """The name of the method that `settings` are for, and the dotted changes that they give."""
    for name, method in METHODS.items():
        if isinstance(settings, MethodSettings) and type(settings) is method.settings_type:
            return name, settings.changes()
    raise UnbraidError(
        "The method must be a name, such as 'lord', or one method's settings, such as "
        f"unbraid.LordSettings(content_size=16). It is a {type(settings).__name__}."
    )
