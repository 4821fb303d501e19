"""How a label table is laid out: its separator, its header and the column that names the images."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from unbraid.data.decode import IMAGE_SUFFIXES
from unbraid.data.labels.delimited import (
    COMMENT_MARKS,
    SAMPLE_ROWS,
    WHITESPACE,
    Line,
    cell_at,
    plain_name,
    table_lines,
)
from unbraid.data.labels.matching import Matcher
from unbraid.errors import UnbraidError

LABEL_HEADERS = ("label", "labels", "class", "classname", "category", "identity")
POSE_HEADERS = ("pose", "view")
_FILE_HEADERS = {"file", "filename", "filepath", "path", "image", "img", "id"}
_FILE_HEADERS |= {"imageid", "imagename", "imagepath", "imagefile"}
_NAMES_FILES = re.compile(r"(file|image|img|photo|pic|picture|path)+(name|id|no|num|number)?")
_COUNTS_ROWS = re.compile(r"(row|line)(id|no|num|number)?|index|idx|unnamed0")


@dataclass(frozen=True)
class Structure:
    text: str
    delimiter: str
    file_column: int
    header_line: int
    header: list[str]
    """A table without one has columns named 1, 2, 3..."""

    def rows(self, files: Matcher) -> Iterator[Line]:
        for line, cells in table_lines(self.text, self.delimiter):
            is_row = line > self.header_line and cell_at(cells, self.file_column)
            if is_row and not _is_comment(cells, self.file_column, files):
                yield line, cells


class _Candidate(NamedTuple):
    score: tuple[int, int, bool, int]
    text: str
    delimiter: str
    column: int
    sample: list[Line]


def find_structure(
    texts: Sequence[str], title: str, files: Matcher, wanted: Sequence[str]
) -> Structure:
    """Take the sheet, separator and column under which the most cells name images."""
    candidates = [candidate for text in texts for candidate in _candidates(text, files)]
    if not candidates:
        raise UnbraidError(
            f"{title} is not a table of these images. It needs a column of file names, such as "
            f"{files.files.names[0]}, and a column of values, saved as CSV or TSV."
        )
    best = max(candidates, key=lambda candidate: candidate.score)
    line, header = _find_header(best, files, wanted)
    column = best.column
    if files.reader > 1:
        rivals = [other.column for other in candidates if _is_rival(other, best, line, files)]
        rivals += [each for each in _file_numbers(best, line, header) if each not in rivals]
        column = _by_header([column, *rivals], header, wanted, title) if rivals else column
    return Structure(best.text, best.delimiter, column, line, header)


def _is_image_name(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _is_comment(cells: list[str], file_column: int, files: Matcher) -> bool:
    """A row may start with # too, as a file's name, a row number or a colour does."""
    if files.reader == 1 or not cells[0].startswith(COMMENT_MARKS):
        return False
    return " " in cells[0] * bool(file_column) or not files.find(cell_at(cells, file_column))


def _candidates(text: str, files: Matcher) -> list[_Candidate]:
    found: list[_Candidate] = []
    for delimiter in ("\t", ";", ",", "|", WHITESPACE):
        # Spaces part cells only where nothing else does, since names and labels hold them too.
        if delimiter == WHITESPACE and any(each.score[0] or each.score[3] for each in found):
            break
        try:
            sample = list(islice(table_lines(text, delimiter), SAMPLE_ROWS))
        except csv.Error:
            continue
        by_column: dict[int, set[str]] = {}
        for _, cells in sample:
            for column, cell in enumerate(cells if len(cells) > 1 else []):
                if not _is_comment(cells, column, files):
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
            if any(score):
                found.append(_Candidate(score, text, delimiter, column, sample))
    return found


def _is_rival(other: _Candidate, best: _Candidate, header_line: int, files: Matcher) -> bool:
    """Whether another column names images about as well, and not the same ones."""
    if other.sample is not best.sample or other is best:
        return False
    if 2 * other.score[0] < best.score[0] or 2 * other.score[3] < best.score[3]:
        return False
    rows = [cells for line, cells in best.sample if line > header_line]
    pairs = [(cell_at(cells, best.column), cell_at(cells, other.column)) for cells in rows]
    spelt = [any(map(files.files.find, cells)) for cells in zip(*pairs, strict=True)]
    if spelt == [True, False]:  # 007 names 007.jpg better than 7 does.
        return False
    repeats = len({theirs for _, theirs in pairs}) < 0.8 * len({ours for ours, _ in pairs})
    found = ((files.find(ours), files.find(theirs)) for ours, theirs in pairs)
    return not repeats and any(theirs and not {*ours} & {*theirs} for ours, theirs in found)


def _file_numbers(best: _Candidate, header_line: int, header: list[str]) -> list[int]:
    """Columns of numbers that are headed as files. Row numbers may match more images than they."""
    cells = next((cells for line, cells in best.sample if line > header_line), [])
    named = [
        column for column, name in enumerate(header) if _NAMES_FILES.fullmatch(plain_name(name))
    ]
    if best.column in named or not cell_at(cells, best.column).isdigit():
        return []
    return [column for column in named if cell_at(cells, column)[:1].isdigit()]


def _by_header(columns: list[int], header: list[str], wanted: Sequence[str], title: str) -> int:
    names = {column: plain_name(cell_at(header, column)) for column in columns}
    values = {*LABEL_HEADERS, *POSE_HEADERS, *map(plain_name, wanted)}
    likely = [
        column
        for column, name in names.items()
        if name not in values and not _COUNTS_ROWS.fullmatch(name)
    ]
    for chosen in (
        [column for column in likely if _NAMES_FILES.fullmatch(names[column])],
        [column for column in likely if names[column] or "id" not in names.values()],
    ):
        if len(chosen) == 1:
            return chosen[0]
    listed = " or ".join(f"'{cell_at(header, column)}'" for column in sorted(columns))
    raise UnbraidError(
        f"Which column of {title} names the images, {listed}? Give that one, and no other, "
        "the header 'file'."
    )


def _find_header(table: _Candidate, files: Matcher, wanted: Sequence[str]) -> tuple[int, list[str]]:
    sample, file_column = table.sample, table.column

    def is_data(cells: list[str]) -> bool:
        name = cell_at(cells, file_column)
        named = _is_image_name(name) or bool(name and files.find(name))
        if files.reader > 1 and len(cells) == 1:  # CelebA's first line is 202599, a count.
            return False
        return named and not _is_comment(cells, file_column, files)

    first = next(index for index, (_, cells) in enumerate(sample) if is_data(cells))
    widths = [len(cells) for _, cells in sample[first:] if is_data(cells)]
    width = max(2, max(set(widths), key=widths.count))
    known = {*_FILE_HEADERS, *LABEL_HEADERS, *map(plain_name, wanted)}
    above = []
    for line, cells in sample[:first]:
        if _is_comment(cells, file_column, files):
            cells = _header_in_comment(cells, width, known, wanted)
        if len(cells) > 1:
            above.append((line, cells))
    if not above:
        return sample[first][0] - 1, [str(column + 1) for column in range(width)]
    line, header = max(above, key=lambda row: (len(known & set(map(plain_name, row[1]))), row[0]))
    # CelebA's tables, like R's, have no name over their first column.
    unnamed = table.delimiter == WHITESPACE and file_column == 0 and len(header) == min(widths) - 1
    if unnamed and plain_name(header[0]) not in _FILE_HEADERS:
        header = ["", *header]
    return line, header


def _header_in_comment(
    cells: list[str], width: int, known: set[str], wanted: Sequence[str]
) -> list[str]:
    """NumPy, for one, writes its header as a comment. Any other comment gives nothing."""
    names = [cells[0].lstrip("#/% "), *cells[1:]]
    names = names[1:] if not names[0] and len(names) > width else names
    plain = [*map(plain_name, names)]
    fits = len(names) == width and known & {*plain}
    asked = plain and plain[0] in _FILE_HEADERS and {*map(plain_name, wanted)} & {*plain}
    return names if fits or asked else []
