"""Codes that know which images they are of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from unbraid.codes import Codes
from unbraid.extras import require_extra

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class NamedCodes(Codes):
    """Selecting rows keeps the names. Changing the codes drops them."""

    names: Sequence[str] | None = field(default=None, repr=False)
    """Each image's path from the data's folder, if the images are files."""
    classes: Sequence[str | None] | None = field(default=None, repr=False)
    """Each image's class, where that is known."""

    @staticmethod
    def of(
        codes: Codes,
        names: Sequence[str] | None = None,
        classes: Sequence[str | None] | None = None,
    ) -> "NamedCodes":
        return NamedCodes(codes.content, codes.style, codes.label, names, classes)

    def __getitem__(self, rows: Any) -> "NamedCodes":
        places = torch.arange(len(self))[rows].flatten().tolist()
        names = None if self.names is None else [self.names[place] for place in places]
        classes = None if self.classes is None else [self.classes[place] for place in places]
        return NamedCodes.of(super().__getitem__(rows), names, classes)

    def text_columns(self) -> dict[str, Sequence[str | None]]:
        columns = {"path": self.names, "class": self.classes}
        return {title: column for title, column in columns.items() if column is not None}

    def number_columns(self) -> list[str]:
        codes = self.present()
        return [f"{name}_{index}" for name in codes for index in range(codes[name].shape[1])]

    def to_pandas(self) -> "DataFrame":
        """A row an image: `path` and `class` where known, then `content_0`, `content_1`, ..."""
        require_extra("pandas")
        import pandas as pd

        numbers = torch.cat(list(self.present().values()), dim=1).numpy()
        table = pd.DataFrame(numbers, columns=self.number_columns())
        for place, (title, column) in enumerate(self.text_columns().items()):
            # As objects, since Arrow's strings cannot hold a file name that is not UTF-8.
            table.insert(place, title, pd.Series(column, dtype=object))
        return table
