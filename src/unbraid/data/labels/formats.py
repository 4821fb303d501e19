"""Workbooks and JSON as the CSV text that they would be saved as, so that one reader serves all."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from unbraid.data.labels.delimited import COMMENT_MARKS, table_text
from unbraid.errors import UnbraidError

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def table_texts(raw: bytes, title: str) -> list[str]:
    """One text for each sheet."""
    suffix = title.lower().rpartition(".")[2]
    try:
        if raw.startswith(_WORKBOOKS):
            book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
            return [_as_csv(_sheet(book, name, suffix != "ods")) for name in book.sheet_names]
        text = table_text(raw, title)
        if suffix in ("jsonl", "ndjson"):
            return [_as_csv(_rows(list(_json_lines(text))))]
        return [_as_csv(_rows(json.loads(text)))] if suffix == "json" else [text]
    except (CalamineError, ValueError, RecursionError, csv.Error) as error:
        raise UnbraidError(f"Cannot read {title}: {error}. Mend it, or save it again.") from error


def _sheet(book: CalamineWorkbook, name: str, merges: bool) -> list[list[Any]]:
    """A cell merged down over several rows gives its value to each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _json_lines(text: str) -> Iterator[Any]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip() and not line.startswith(COMMENT_MARKS):
                yield json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not one JSON record ({error.msg})") from error


def _rows(document: Any) -> list[Sequence[Any]]:
    """From a list of records or of rows, or from a mapping of file names to labels or records."""
    if isinstance(document, dict):
        document = document.get("labels", document)  # As StyleGAN's dataset.json has it.
    if isinstance(document, dict):
        document = [
            {"file": name} | (value if isinstance(value, dict) else {"label": value})
            for name, value in document.items()
        ]
    if not isinstance(document, list):
        return []
    if all(isinstance(row, list) for row in document):
        return document
    records = [record for record in document if isinstance(record, dict)]
    header = list({key: None for record in records for key in record})
    return [header, *([record.get(key) for key in header] for record in records)]


def _as_csv(rows: Iterable[Sequence[Any]]) -> str:
    stream = io.StringIO()
    csv.writer(stream, delimiter="\t").writerows(map(_cell, row) for row in rows)
    return stream.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_cell, value))
    if isinstance(value, float) and value.is_integer():  # A workbook has no other kind of number.
        return str(int(value))
    return "" if value is None else " ".join(str(value).splitlines())
