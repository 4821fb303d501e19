"""The rows and cells of a CSV or TSV file, as spreadsheets save it."""

import csv
import io
import json
import math
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice

from charset_normalizer import from_bytes

from unbraid.errors import UnbraidError

MAX_TABLE_BYTES = 500 * 10**6
SAMPLE_ROWS = 2000
WHITESPACE = " "
COMMENT_MARKS = ("#", "//", "%")

Line = tuple[int, list[str]]


def read_rows(
    raw: bytes, title: str, needed: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The numbered rows below the first line that names the `needed` columns, by plain names."""
    text = table_text(raw, title)
    try:
        for delimiter in "\t;,|":
            lines = table_lines(text, delimiter)
            headers = ([*map(plain_name, cells)] for _, cells in islice(lines, SAMPLE_ROWS))
            if header := next((names for names in headers if {*needed} <= {*names}), None):
                for line, cells in lines:
                    if len(cells) > len(header):
                        raise csv.Error(f"line {line} has more cells than there are columns")
                    if [*map(plain_name, cells)] != header:
                        yield line, {name: cell_at(cells, i) for i, name in enumerate(header)}
                return
    except csv.Error as error:
        raise UnbraidError(f"Cannot read {title}: {error}. Save it as 'CSV UTF-8'.") from error
    raise UnbraidError(f"{title} needs a header with the columns {' and '.join(needed)}.")


def table_text(raw: bytes, title: str) -> str:
    # Left to choose freely, the library misreads short tables, and even valid UTF-8.
    encodings = [json.detect_encoding(raw).removesuffix("-sig"), "cp1252"]
    readings = from_bytes(raw, threshold=math.inf, cp_isolation=encodings)
    if not readings:
        raise UnbraidError(f"Cannot read {title} as text. Save it as 'CSV UTF-8'.")
    return str(min(readings, key=lambda reading: reading.encoding == "cp1252"))


def cell_at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def plain_name(header: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", header).casefold()))


def table_lines(text: str, delimiter: str) -> Iterator[Line]:
    """The numbered rows that are not empty, without padding or trailing empty cells."""
    if delimiter == WHITESPACE:
        text = text.replace("\t", " ")
    stream = io.StringIO(text, newline=None)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [unicodedata.normalize("NFC", cell.strip()) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells
