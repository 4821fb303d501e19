"""The table that says what each file in a folder of translations was made from."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from unbraid.data.decode import IMAGE_SUFFIXES, Unreadable
from unbraid.data.framing import Framing
from unbraid.data.imageset import ImageSet
from unbraid.data.labels.delimited import MAX_TABLE_BYTES, read_rows
from unbraid.data.labels.matching import FileFinder
from unbraid.data.sources.subimages import read_views
from unbraid.errors import UnbraidError, nearest_names
from unbraid.files import spreadsheet_text
from unbraid.sizes import LONGEST, MOST_OBLONG, SHORTEST, Size, size_of

PAIRS_FILE = "pairs.csv"
COLUMNS = ("output", "content", "style", "class", "sample")
T = TypeVar("T")


class Pair(NamedTuple):
    output: Path
    content: int
    """A position in the data."""
    style: int | None
    target: int | None
    """The class, where no style image is named."""


def find_pairs(place: str | os.PathLike[str]) -> Path | None:
    """The table that `place` is or holds, unless it holds a model."""
    path = Path(place).expanduser()
    if path.is_dir():
        found = (path / PAIRS_FILE).is_file() and not (path / "config.json").exists()
        return path / PAIRS_FILE if found else None
    return path if path.suffix.lower() in (".csv", ".tsv") else None


def read_pairs(table: Path, images: ImageSet) -> list[Pair]:
    files, places = FileFinder(images.names), {name: i for i, name in enumerate(images.names)}
    classes = {name: number for number, name in enumerate(images.classes)}

    def image(name: str) -> int:
        found = files.find(name)
        if len(found) != 1:
            fault = f"could be {found[0]} or {found[1]}" if found else "is not in the data"
            raise ValueError(f"'{name}' {fault}. Give each image's path from the data folder")
        return places[found[0]]

    def pair(output: Path, content: str, style: str, name: str) -> Pair:
        if style:
            return Pair(output, image(content), image(style), None)
        if name not in classes:
            hint = f"The nearest are {nearest_names(name, classes)}" if classes else "Give --labels"
            raise ValueError(f"the data has no class '{name}'. {hint}")
        return Pair(output, image(content), None, classes[name])

    return list(_each_row(table, pair))


def read_size(table: Path) -> Size:
    """The size at which to score the outputs: the first one's, within our limits."""

    def size(output: Path, *_: str) -> tuple[int, int]:
        try:
            return read_views(output.name, output, Framing())[0].source_size
        except Unreadable as fault:
            raise ValueError(f"cannot use {output}: {fault}") from None

    first = next(_each_row(table, size))
    scale = min(LONGEST / max(first), 1)
    least = max(SHORTEST, math.ceil(max(first) * scale / MOST_OBLONG))
    return size_of(*(max(round(side * scale), least) for side in first))


def _each_row(table: Path, read: Callable[[Path, str, str, str], T]) -> Iterator[T]:
    if not table.is_file() or table.stat().st_size > MAX_TABLE_BYTES:
        raise UnbraidError(f"{table} is not a file of at most {MAX_TABLE_BYTES // 10**6} MB.")
    empty = True
    for line, cells in read_rows(table.read_bytes(), table.name, COLUMNS[:2]):
        output, content, style, name = (_as_typed(cells.get(key, "")) for key in COLUMNS[:4])
        if not content and not output.lower().endswith(IMAGE_SUFFIXES):  # A total, or a note.
            continue
        path = table.parent / output.replace("\\", "/")
        try:
            if not (output and content and (style or name)):
                raise ValueError("it needs an output, a content, and a style or a class")
            if not path.is_file():
                raise ValueError(f"{path} does not exist. Give each output's path from the table")
            yield read(path, content, style, name)
            empty = False
        except ValueError as fault:
            raise UnbraidError(f"{table}, line {line}: {fault}.") from None
    if empty:
        raise UnbraidError(f"{table} lists no translation. Give it a row for each.")


def _as_typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and spreadsheet_text(cell[1:]) == cell else cell
