"""The one place where codes of different pictures are put together and drawn."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from unbraid.codes import Codes, common_length
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError, nearest_names
from unbraid.methods.base import Method
from unbraid.model.code_bank import CodeBank, as_one_class
from unbraid.model.fitting import fitted
from unbraid.model.module import ModelModule
from unbraid.pictures.resizing import resized
from unbraid.sizes import Size, area, sides

_PIXELS_A_BATCH = 64 * 64 * 64
T = TypeVar("T", bound="Translator")


@dataclass(frozen=True)
class Encoded:
    """Pictures with their codes, so that one which is used many times is encoded once."""

    codes: Codes
    images: Tensor | None = None
    """None where the codes are no one picture's, as a class's are."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | list[int] | Tensor) -> "Encoded":
        return Encoded(self.codes[rows], None if self.images is None else self.images[rows])


def spelled(name: str, known: Sequence[str]) -> str | None:
    """A name as `known` spells it: macOS stores an accent apart from its letter."""
    composed = unicodedata.normalize("NFC", str(name))
    alike = (other for other in known if unicodedata.normalize("NFC", other) == composed)
    return name if name in known else next(alike, None)


class Translator:
    """A method's networks, run in batches on their device, from and to the CPU.

    Wherever rows are paired, a single row goes with every row of the other side.
    """

    def __init__(
        self,
        networks: Method[Any],
        device: torch.device,
        classes: tuple[str, ...] = (),
        code_bank: CodeBank | None = None,
        size: Size | None = None,
        fit_steps: int = 0,
    ) -> None:
        """`size` is that of translations, if not the networks' own. The encoders' codes are then
        fitted to each picture for `fit_steps`."""
        self.networks, self.module = networks, ModelModule(networks).to(device)
        self.classes, self.code_bank = classes, code_bank
        self.size, self.fit_steps = size or networks.size, fit_steps
        self.batch_size = max(1, _PIXELS_A_BATCH // max(area(networks.size), area(self.size) // 8))

    @property
    def device(self) -> torch.device:
        return self._weight().device

    def _weight(self) -> Tensor:
        """Inputs follow its device and type, which the module's user may have changed."""
        return next(self.networks.parameters())

    @torch.no_grad()
    def encode(self, images: Tensor) -> Codes:
        parts = (resized(part, self.networks.size) for part in images.split(self.batch_size))
        return Codes.concatenate([self._encoded(part.to(self._weight())) for part in parts])

    def _encoded(self, images: Tensor) -> Codes:
        codes = self.module.encode(images)
        if self.fit_steps:
            codes = fitted(self.networks, codes, images, self.fit_steps)
        return codes.map(lambda code: code.cpu().float())

    def changed(self, kind: type[T], size: Size | None = None, fit_steps: int | None = None) -> T:
        """Another translator of the same networks."""
        steps = self.fit_steps if fit_steps is None else fit_steps
        return kind(
            self.networks, self.device, self.classes, self.code_bank, size or self.size, steps
        )

    def encode_batches(self, images: ImageSet) -> Iterator[Codes]:
        return map(self.encode, images.batches(self.batch_size))

    def encode_set(self, images: ImageSet) -> Codes:
        return Codes.concatenate(list(self.encode_batches(images)))

    @torch.no_grad()
    def decode(self, codes: Codes) -> Tensor:
        codes = codes.broadcast()
        images = torch.empty(len(codes), 3, *sides(self.networks.size)[::-1])
        for start in range(0, len(codes), self.batch_size):
            rows = slice(start, start + self.batch_size)
            part = codes[rows].map(lambda code: code.to(self._weight()))
            images[rows] = self.module.decode(part).cpu()
        return images

    def read(self, images: Tensor | Encoded) -> Encoded:
        return images if isinstance(images, Encoded) else Encoded(self.encode(images), images)

    def class_codes(self, name: str, count: int = 1, seed: int = 0) -> Codes:
        """A trained class's code, `count` times, with as many of its styles."""
        if count < 1 or seed < 0:
            raise UnbraidError("Ask for one or more samples of a class, with a seed of 0 or more.")
        number = self.classes.index(self.class_named(name))
        assert self.code_bank is not None
        return as_one_class(self.code_bank.of_class(number), count, seed)

    def classes_named(self, names: object) -> list[str]:
        """One name, or several."""
        if isinstance(names, str):
            return [self.class_named(names)]
        if not isinstance(names, Sequence) or not names:
            raise UnbraidError(f"Cannot translate to {names!r:.60}. Give a class's name, as text.")
        return [self.class_named(name) for name in names]

    def class_named(self, name: str) -> str:
        if not self.classes:
            raise UnbraidError(
                f"This {self.networks.name} model was trained without classes. "
                "Give a style image instead."
            )
        if (known := spelled(name, self.classes)) is not None:
            return known
        nearest = nearest_names(unicodedata.normalize("NFC", str(name)), self.classes)
        raise UnbraidError(f"There is no class '{name}'. The nearest are {nearest}.")

    def translate(
        self,
        content: Tensor | Encoded,
        style: Tensor | Encoded,
        *,
        only: str | None = None,
        strength: float = 1.0,
    ) -> Tensor:
        """Keep `content`'s content, and move its other codes, or `only` one, to `style`'s."""
        content, style = self.read(content), self.read(style)
        common_length({"content": len(content), "style": len(style)}, "images")
        shares = self.shares(style.codes, only, strength)
        return self.blend(content, style, shares, keeps_start=only is not None)

    def translate_all(self, content: Tensor | Encoded, style: Tensor | Encoded) -> Tensor:
        """Every content in every style, as styles x contents x 3 x H x W."""
        content, style = self.read(content), self.read(style)
        return torch.stack([self.translate(content, style[[row]]) for row in range(len(style))])

    def blend(
        self,
        start: Encoded,
        end: Encoded,
        shares: Mapping[str, float | Tensor],
        keeps_start: bool = False,
    ) -> Tensor:
        """Draw `start` with each named code moved that share of the way to `end`'s.

        A share is one number, or N x 1. Every translation, view and walk is drawn here.
        `keeps_start` says that the subject is still `start`'s, which matters only for detail.
        """
        drawn = self.decode(self.mixed(start, end, shares))
        return drawn if self.size == self.networks.size else resized(drawn, self.size)

    @staticmethod
    def mixed(start: Encoded, end: Encoded, shares: Mapping[str, float | Tensor]) -> Codes:
        own, other = start.codes.present(), end.codes.present()
        moved = {name: own[name].lerp(other[name], share) for name, share in shares.items()}
        return start.codes.replace(**moved).broadcast()

    @staticmethod
    def shares(codes: Codes, only: str | None, strength: float) -> dict[str, float]:
        """How far a translation moves each code."""
        movable = [name for name in codes.present() if name != "content"]
        if only is not None and only not in movable:
            raise UnbraidError(
                f"This model has no {only} code to take. It has: {', '.join(movable)}."
            )
        if not math.isfinite(strength):
            raise UnbraidError(f"The strength is {strength}. Give a number, such as 0.5.")
        return dict.fromkeys([only] if only else movable, strength)
