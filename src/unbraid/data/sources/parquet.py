"""Parquet files with a column of encoded images, as Hugging Face stores them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from unbraid.data.decoding.formats import Unreadable
from unbraid.data.sources.files import IMAGE_KEYS, File, LastOpened, Listing, check_rows, class_name
from unbraid.extras import require_extra

PARQUET_SUFFIXES = (".parquet", ".pq")
_BATCH_ROWS = 16


def list_parquet(path: Path, opened: LastOpened) -> Listing:
    require_extra("parquet")
    from pyarrow import parquet, types

    listing = Listing()
    with parquet.ParquetFile(path) as table:
        schema, count = table.schema_arrow, table.metadata.num_rows
        check_rows(count)
        pictures = [field.name for field in schema if _holds_files(field.type)]
        if not pictures:
            raise Unreadable(f"none of its columns ({', '.join(schema.names):.200}) holds images")
        column = min(pictures, key=lambda name: name.lower() not in IMAGE_KEYS)
        if len(pictures) > 1:
            listing.notes.append(f"The images are those of the column '{column}'.")
        plain = [f.name for f in schema if f.name not in pictures and not types.is_nested(f.type)]
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = about.get("info", {}).get("features", {})
        for name in plain:
            classes = features.get(name, {}).get("names")
            for row, value in enumerate(table.read([name])[0].to_pylist()):
                listing.note_down(str(row), {name: class_name(value, classes)})

    @contextmanager
    def open_column() -> Iterator[_Column]:
        # Buffered, or a whole row group would be read at once.
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as table:
            yield _Column(table, column)

    def read(row: int) -> bytes:
        return opened.get(open_column).read(row)

    size = path.stat().st_size // max(count, 1)
    listing.files = [File(str(row), size, "", partial(read, row), True) for row in range(count)]
    return listing


def _holds_files(kind: Any) -> bool:
    from pyarrow import types

    if types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return bool(types.is_binary(kind) or types.is_large_binary(kind))


class _Column:
    """Reads cells in order, a few at a time. Going back starts over."""

    cells: Any

    def __init__(self, table: Any, name: str) -> None:
        self.batches = partial(table.iter_batches, _BATCH_ROWS, columns=[name], use_threads=False)
        self._rewind()

    def read(self, row: int) -> bytes:
        if row < self.first:
            self._rewind()
        while row >= self.first + len(self.cells):
            self.first += len(self.cells)
            self.cells = next(self.remaining).column(0)
        cell = self.cells[row - self.first].as_py()
        return (cell["bytes"] if isinstance(cell, dict) else cell) or b""

    def _rewind(self) -> None:
        self.remaining, self.first = self.batches(), 0
        self.cells = []
