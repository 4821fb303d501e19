"""Label tables: which column names the images, and what the other columns say of each."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from unbraid.data.decode import IMAGE_SUFFIXES
from unbraid.data.labels.delimited import (
    SAMPLE_ROWS,
    WHITESPACE,
    Line,
    cell_at,
    plain_name,
    table_lines,
    table_text,
)
from unbraid.data.labels.matching import FileFinder
from unbraid.errors import UnbraidError, nearest_names

_FILE_HEADERS = {"file", "filename", "filepath", "path", "image", "img", "id"}
_FILE_HEADERS |= {"imageid", "imagename", "imagepath", "imagefile"}
LABEL_HEADERS = ("label", "labels", "class", "classname", "category", "identity")
POSE_HEADERS = ("pose", "view")


@dataclass(frozen=True)
class Table:
    columns: list[str]
    """The chosen columns, as the header spells them."""
    values: dict[str, tuple[str, ...]]
    """By image file. A row with an empty cell in those columns gives nothing."""
    orphans: list[str]
    """Files that the table names and the data lacks."""


def _is_image_name(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def read_table(
    raw: bytes,
    title: str,
    images: Sequence[str],
    columns: Sequence[str] | None,
    usual: Sequence[str] = LABEL_HEADERS,
) -> Table:
    """The named columns for each of `images`.

    None means every column. No names mean the only column, or the first of the `usual` ones.
    """
    text, files = table_text(raw, title), FileFinder(images)
    delimiter, file_column, sample = _find_file_column(text, title, files, images[0])
    header_line, header = _find_header(sample, file_column, files, columns or (), delimiter)
    chosen = _choose(header, file_column, columns, usual, title)

    values: dict[str, tuple[str, ...]] = {}
    orphans, conflicts = [], {}
    try:
        for line, cells in table_lines(text, delimiter):
            if line <= header_line or not (name := cell_at(cells, file_column)):
                continue
            matches = files.find(name)
            if not matches:
                orphans += [name] if cells != header else []
                continue
            row = tuple(_as_seen(cell_at(cells, column)) for column in chosen)
            if len(matches) > 1:
                raise UnbraidError(
                    f"{title}, line {line}: '{name}' could be {matches[0]} or {matches[1]}. "
                    "Give each image's path from the data folder."
                )
            # A quote left open swallows the rows below it.
            swallowed = (cell_at(cells, column).partition("\n")[2] for column in chosen)
            if len(cells) > len(header) or delimiter in "".join(swallowed):
                raise UnbraidError(
                    f"{title}, line {line}: the cells do not match the {len(header)} columns. "
                    "Put quotes around a value that holds the separator, and close every quote."
                )
            if all(row) and values.setdefault(matches[0], row) != row:
                conflicts[matches[0]] = (line, row)
    except csv.Error as error:
        raise UnbraidError(f"Cannot read {title}: {error}. Save it as 'CSV UTF-8'.") from error
    if conflicts:
        name, (line, row) = next(iter(conflicts.items()))
        raise UnbraidError(
            f"Rows of {title} disagree about {len(conflicts):,} of the images: {name} is both "
            f"'{', '.join(values[name])}' and, on line {line}, '{', '.join(row)}'. "
            "Keep one row for each image."
        )
    if not values:
        raise UnbraidError(
            f"{title} gives no value for any image in the data, such as {images[0]}. "
            "Check that the table belongs to this data, and that the column is filled in."
        )
    return Table([header[column] for column in chosen], values, orphans)


def _as_seen(value: str) -> str:
    """Values that look alike are one value, whatever kind of space or padding they hold."""
    return " ".join(value.replace("\0", " ").split())


def _find_file_column(
    text: str, title: str, files: FileFinder, example: str
) -> tuple[str, int, list[Line]]:
    """The separator and column under which the most cells name images, and the first rows."""
    best, best_score = None, (0, 0, False, 0)
    for delimiter in ("\t", ";", ",", "|", WHITESPACE):
        try:
            sample = list(islice(table_lines(text, delimiter), SAMPLE_ROWS))
        except csv.Error:
            continue
        by_column: dict[int, set[str]] = {}
        for _, cells in sample:
            for column, cell in enumerate(cells if len(cells) > 1 else []):
                by_column.setdefault(column, set()).add(cell)
        for column, distinct in by_column.items():
            matched = [cell for cell in distinct if files.find(cell)]
            # Bare numbers also match 1.jpg, so a suffix and then a fitting header count for more.
            score = (
                sum(map(_is_image_name, matched)),
                sum(map(_is_image_name, distinct)),
                bool(matched) and any(plain_name(cell) in _FILE_HEADERS for cell in distinct),
                len(matched),
            )
            if score > best_score:
                best, best_score = (delimiter, column, sample), score
        # Spaces part cells only where nothing else does, since names and labels hold them too.
        if delimiter == "|" and (best_score[0] or best_score[3]):
            break
    if best is None:
        raise UnbraidError(
            f"{title} is not a table of these images. It needs a column of file names, such as "
            f"{example}, and a column of values, saved as CSV or TSV."
        )
    return best


def _find_header(
    sample: list[Line], file_column: int, files: FileFinder, wanted: Sequence[str], delimiter: str
) -> tuple[int, list[str]]:
    """The header's line and names. A table without one has columns named 1, 2, 3..."""

    def is_data(cells: list[str]) -> bool:
        name = cell_at(cells, file_column)
        return _is_image_name(name) or bool(name and files.find(name))

    first = next(index for index, (_, cells) in enumerate(sample) if is_data(cells))
    widths = [len(cells) for _, cells in sample[first:] if is_data(cells)]
    above = [(line, cells) for line, cells in sample[:first] if len(cells) > 1]
    if not above:
        width = max(2, max(set(widths), key=widths.count))
        return sample[first][0] - 1, [str(column + 1) for column in range(width)]
    known = {*_FILE_HEADERS, *LABEL_HEADERS, *map(plain_name, wanted)}
    line, header = max(above, key=lambda row: (len(known & set(map(plain_name, row[1]))), row[0]))
    # CelebA's tables, like R's, have no name over their first column.
    unnamed = delimiter == WHITESPACE and file_column == 0 and len(header) == min(widths) - 1
    if unnamed and plain_name(header[0]) not in _FILE_HEADERS:
        header = ["", *header]
    return line, header


def _choose(
    header: list[str],
    file_column: int,
    wanted: Sequence[str] | None,
    usual: Sequence[str],
    title: str,
) -> list[int]:
    others = [column for column, name in enumerate(header) if name and column != file_column]
    if wanted is None:
        return others
    if not wanted and len(others) == 1:
        return others
    names = [header[column] for column in others]
    chosen = []
    for name in wanted or [word for word in usual if word in map(plain_name, names)][:1]:
        matches = [column for column in others if header[column] == name] or [
            column for column in others if plain_name(header[column]) == plain_name(name)
        ]
        if len(matches) > 1:
            raise UnbraidError(f"{title} has {len(matches)} columns named '{name}'. Rename one.")
        if not matches:
            raise UnbraidError(
                f"{title} has no column '{name}'. The nearest are {nearest_names(name, names)}."
            )
        chosen += matches
    if not chosen:
        raise UnbraidError(
            f"Name the column of {title} to use, as {title}:COLUMN. It has: {', '.join(names)}."
        )
    return chosen
