"""The codes of some images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from unbraid.errors import UnbraidError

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
        return Codes(**self.present() | codes)

    def broadcast(self) -> "Codes":
        """With any code of one row repeated for every image."""
        count = common_length({name: len(code) for name, code in self.present().items()}, "codes")
        return self.map(lambda code: code.expand(count, -1))

    def appearance(self) -> Tensor:
        """All codes but content, side by side."""
        return torch.cat([code for code in (self.style, self.label) if code is not None], dim=1)

    @staticmethod
    def concatenate(parts: Sequence["Codes"]) -> "Codes":
        names = parts[0].present()
        return Codes(**{name: torch.cat([getattr(part, name) for part in parts]) for name in names})


def common_length(lengths: Mapping[str, int], what: str) -> int:
    """The number of pairs, where a single item goes with every one on the other side."""
    many = set(lengths.values()) - {1}
    if len(many) > 1:
        counts = " and ".join(f"{length} {name}" for name, length in lengths.items())
        raise UnbraidError(f"Cannot pair {counts} {what}. Give equally many, or a single one.")
    return many.pop() if many else 1
