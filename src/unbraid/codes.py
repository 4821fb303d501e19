"""The codes of some images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import torch
from torch import Tensor

from unbraid.errors import UnbraidError
from unbraid.extras import require_extra

if TYPE_CHECKING:
    from pandas import DataFrame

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
    names: Sequence[str] | None = field(default=None, repr=False)
    """Each image's file, where the codes are those of files. Changing the codes drops it."""
    classes: Sequence[str | None] | None = field(default=None, repr=False)
    """Each image's class, where that is known."""

    def __len__(self) -> int:
        return len(self.content)

    def __getitem__(self, rows: Any) -> "Codes":
        """Select rows by a slice, a list or a tensor; an integer keeps a batch of one."""
        index = [rows] if isinstance(rows, int) else rows
        chosen = self.map(lambda code: code[index])
        if self.names is None:
            return chosen
        places = torch.arange(len(self))[index].tolist()
        classes = self.classes and [self.classes[place] for place in places]
        return chosen.named([self.names[place] for place in places], classes)

    def present(self) -> dict[str, Tensor]:
        """The codes that exist, by name."""
        return {name: code for name in CODE_NAMES if (code := getattr(self, name)) is not None}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Codes":
        return Codes(**{name: change(code) for name, code in self.present().items()})

    def replace(self, **codes: Tensor) -> "Codes":
        return Codes(**self.present() | codes)

    def named(self, names: Sequence[str], classes: Sequence[str | None] | None = None) -> "Codes":
        return replace(self, names=names, classes=classes)

    def broadcast(self) -> "Codes":
        """With any code of one row repeated for every image."""
        count = common_length({name: len(code) for name, code in self.present().items()}, "codes")
        return self.map(lambda code: code.expand(count, -1))

    def text_columns(self) -> dict[str, Sequence[str | None]]:
        columns = {"path": self.names, "class": self.classes}
        return {title: column for title, column in columns.items() if column is not None}

    def number_columns(self) -> list[str]:
        return [
            f"{name}_{i}" for name, code in self.present().items() for i in range(code.shape[1])
        ]

    def to_pandas(self) -> "DataFrame":
        """A row an image: `path` and `class` where known, then `content_0`, `content_1`, ..."""
        require_extra("pandas")
        import pandas as pd

        numbers = torch.cat(list(self.broadcast().present().values()), dim=1).detach().cpu()
        table = pd.DataFrame(numbers.float().numpy(), columns=self.number_columns())
        for place, (title, column) in enumerate(self.text_columns().items()):
            table.insert(place, title, pd.Series(column, dtype=object))
        return table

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


class Autoencoder(Protocol):
    """Images are float N x 3 x H x W tensors in [0, 1]."""

    def encode(self, images: Tensor) -> Codes: ...

    def decode(self, codes: Codes) -> Tensor: ...
