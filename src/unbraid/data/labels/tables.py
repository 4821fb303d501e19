"""Label tables: what the chosen columns say of each image."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from unbraid.data.labels.delimited import Line, cell_at, plain_name
from unbraid.data.labels.formats import table_texts
from unbraid.data.labels.matching import Matcher
from unbraid.data.labels.structure import LABEL_HEADERS, Structure, find_structure
from unbraid.errors import UnbraidError, nearest_names

_ON = re.compile(r"1([.,]0*)?|true|yes", re.IGNORECASE)
_OFF = re.compile(r"0([.,]0*)?|false|no|", re.IGNORECASE)
_NO_CLASS = re.compile(r"(id|index|split|width|height|note|remark|comment|url|source|date)s?")


@dataclass(frozen=True)
class Table:
    columns: list[str]
    """The chosen columns, as the header spells them."""
    values: dict[str, tuple[str, ...]]
    """By image file. A row with an empty cell in those columns gives nothing."""
    orphans: list[str]
    """Files that the table names and the data lacks."""
    file_column: str
    one_hot: bool
    """Whether each value is the name of the column that is 1."""


def read_table(
    raw: bytes,
    title: str,
    files: Matcher,
    columns: Sequence[str] | None,
    usual: Sequence[str] = LABEL_HEADERS,
) -> Table:
    """The named columns for each image. None means every column.

    No names mean the only column, the first of the `usual` ones, or one-hot columns.
    """
    structure = find_structure(table_texts(raw, title), title, files, columns or ())
    header, file_column = structure.header, structure.file_column
    others = [column for column, name in enumerate(header) if name and column != file_column]
    chosen = others if columns is None else choose_columns(header, others, columns, usual, title)
    one_hot = not chosen
    try:
        chosen = chosen or _one_hot_columns(structure, others, files)
        if not chosen:
            raise UnbraidError(
                f"Name the column of {title} to use, as {title}:COLUMN. "
                f"It has: {', '.join(header[column] for column in others)}."
            )
        names = [header[column] for column in chosen]
        rows, orphans = _matched_rows(structure, chosen, files, title)
    except csv.Error as error:
        raise UnbraidError(f"Cannot read {title}: {error}. Save it as 'CSV UTF-8'.") from error

    values: dict[str, tuple[str, ...]] = {}
    conflicts = {}
    for image, (line, cells) in rows:
        row = ("+".join(compress(names, map(_ON.fullmatch, cells))),) if one_hot else tuple(cells)
        if all(row) and values.setdefault(image, row) != row:
            conflicts[image] = (line, row)
    if conflicts:
        name, (line, row) = next(iter(conflicts.items()))
        raise UnbraidError(
            f"Rows of {title} disagree about {len(conflicts):,} of the images: {name} is both "
            f"'{', '.join(values[name])}' and, on line {line}, '{', '.join(row)}'. "
            "Keep one row for each image."
        )
    if not values:
        others_named = f" Its rows name others, such as {orphans[0]}." if orphans else ""
        raise UnbraidError(
            f"{title} gives no value for any image in the data, such as {files.files.names[0]}."
            f"{others_named} Check that the table belongs to this data, and that the column is "
            "filled in."
        )
    return Table(names, values, orphans, cell_at(header, file_column), one_hot)


def _matched_rows(
    structure: Structure, chosen: list[int], files: Matcher, title: str
) -> tuple[list[tuple[str, Line]], list[str]]:
    """Each image with its row's chosen cells, and the names that are no image's."""
    header, rows, images, orphans = structure.header, [], {}, []
    for line, cells in structure.rows(files):
        name = cells[structure.file_column]
        if not (matches := files.find(name)):
            orphans += [name] if cells != header else []
            continue
        if len(matches) > 1:
            raise UnbraidError(
                f"{title}, line {line}: '{name}' could be {matches[0]} or {matches[1]}. "
                "Give each image's path from the data folder."
            )
        # A quote left open swallows the rows below it.
        swallowed = (cell_at(cells, column).partition("\n")[2] for column in chosen)
        if len(cells) > len(header) or structure.delimiter in "".join(swallowed):
            raise UnbraidError(
                f"{title}, line {line}: the cells do not match the {len(header)} columns. "
                "Put quotes around a value that holds the separator, and close every quote."
            )
        images[name] = matches[0]
        rows.append((name, (line, [_as_seen(cell_at(cells, column)) for column in chosen])))
    strays = files.strays(images)
    orphans += [name for name in images if name in strays]
    return [(images[name], row) for name, row in rows if name not in strays], orphans


def _as_seen(value: str) -> str:
    """Values that look alike are one value, whatever kind of space or padding they hold."""
    return " ".join(value.replace("\0", " ").split())


def _one_hot_columns(structure: Structure, others: list[int], files: Matcher) -> list[int]:
    """Columns of 0 and 1, nearly every row of which has one 1. Attributes have any number."""
    columns = [
        each for each in others if not _NO_CLASS.fullmatch(plain_name(structure.header[each]))
    ]
    single = []
    for _, cells in structure.rows(files):
        if files.find(cells[structure.file_column]):
            marks = [cell for each in columns if not _OFF.fullmatch(cell := cell_at(cells, each))]
            if not all(map(_ON.fullmatch, marks)):
                return []
            single.append(len(marks) == 1)
    return columns if len(columns) > 1 and sum(single) >= 0.75 * len(single) > 0 else []


def choose_columns(
    header: Sequence[str], among: list[int], wanted: Sequence[str], usual: Sequence[str], title: str
) -> list[int]:
    """The `wanted` columns. With none wanted, the only one or the first usual one, if any."""
    if not wanted and len(among) == 1:
        return among
    names = [header[column] for column in among]
    chosen = []
    for name in wanted or [word for word in usual if word in map(plain_name, names)][:1]:
        matches = [column for column in among if header[column] == name] or [
            column for column in among if plain_name(header[column]) == plain_name(name)
        ]
        if len(matches) > 1:
            raise UnbraidError(f"{title} has {len(matches)} columns named '{name}'. Rename one.")
        if not matches:
            raise UnbraidError(
                f"{title} has no column '{name}'. The nearest are {nearest_names(name, names)}."
            )
        chosen += matches
    return chosen
