"""Codes, and the encode/decode protocol that inference and evaluation rely on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, TypeAlias

import torch
from torch import Tensor

CodeName: TypeAlias = Literal["content", "style", "label"]
AppearanceName: TypeAlias = Literal["style", "label"]
CodeChoice: TypeAlias = CodeName | Literal["object"]
"""`object` stands for all codes but content."""
CODE_NAMES = ("content", "style", "label")


@dataclass(frozen=True)
class Codes:
    """One row an image. A code that the method does not have is None."""

    content: Tensor
    style: Tensor | None = None
    label: Tensor | None = None

    def __len__(self) -> int:
        return len(self.content)

    def __getitem__(self, rows: Any) -> "Codes":
        """Select rows by a slice, a list or a tensor; an integer keeps a batch of one."""
        index = [rows] if isinstance(rows, int) else rows
        return self.map(lambda code: code[index])

    def present(self) -> dict[str, Tensor]:
        """The codes that exist, by name."""
        return {name: code for name in CODE_NAMES if (code := getattr(self, name)) is not None}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Codes":
        return Codes(**{name: change(code) for name, code in self.present().items()})

    def replace(self, **codes: Tensor) -> "Codes":
        return replace(self, **codes)

    def appearance(self) -> Tensor:
        """All codes but content, side by side."""
        return torch.cat([code for code in (self.style, self.label) if code is not None], dim=1)

    @staticmethod
    def concatenate(parts: Sequence["Codes"]) -> "Codes":
        names = parts[0].present()
        return Codes(**{name: torch.cat([getattr(part, name) for part in parts]) for name in names})


class Autoencoder(Protocol):
    """Images are float N x 3 x H x W tensors in [0, 1]."""

    def encode(self, images: Tensor) -> Codes: ...

    def decode(self, codes: Codes) -> Tensor: ...
