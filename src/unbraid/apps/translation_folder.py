"""A folder of translations with its pairs.csv, which several jobs may fill, and resume."""

import csv
import hashlib
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from unbraid.console import say
from unbraid.data.cache import store
from unbraid.data.labels.pairs import COLUMNS, PAIRS_FILE
from unbraid.errors import UnbraidError
from unbraid.files import atomic_write, distinct_stems, spreadsheet_text
from unbraid.outputs import make_folder, output_folder
from unbraid.pictures.files import png_bytes

# Each picture names its job, so a job knows its own pictures whatever has happened in between.
_JOB = "unbraid-job"


class Target(NamedTuple):
    """A style's part of the files' names, and its columns of pairs.csv."""

    name: str
    style: str
    class_name: str
    sample: str


class TranslationFolder:
    """One job's pictures: every content with every target, numbered in that order."""

    def __init__(self, path: Path, contents: list[str], targets: list[Target], job: str) -> None:
        self.path, self.table = path, path / PAIRS_FILE
        self.contents, self.targets, self.job = contents, targets, job
        self.content_stems = distinct_stems(contents)
        self.target_stems = distinct_stems([target.name for target in targets])
        self.count = len(contents) * len(targets)

    def claim(self, inputs: Iterable[object], force: bool) -> NDArray[np.bool_]:
        """Make sure that the job may be written. Returns which pictures it has made already."""
        own, whole = np.zeros((2, self.count), bool)
        if self.path.is_dir():
            for number, name in enumerate(self._names()):
                own[number], whole[number] = self._state(self.path / name)
        if whole.all() and sum(1 for _ in self._earlier_rows(of_this_job=True)) >= self.count:
            own[:] = whole[:] = False  # A finished job is not resumed, but repeated.
        table = [] if self._earlier_columns() else [PAIRS_FILE]
        others = itertools.compress(self._names(), ~own)
        output_folder(self.path, itertools.chain(table, others), inputs, force)
        make_folder(self.path)
        if whole.any():
            say(f"Resuming: {whole.sum():,} of the {self.count:,} translations are there.")
        return whole

    def write(self, images: Iterable[tuple[int, Tensor]]) -> None:
        for number, image in images:
            with atomic_write(self.path / self._name(number), flush=False) as partial:
                partial.write_bytes(png_bytes(image, **{_JOB: self.job}))
        # Another job may be adding its rows. The lock is in the cache, to keep this folder clean.
        with store.entry(hashlib.sha256(bytes(self.table.resolve())).hexdigest()[:32]):
            self._add_rows()

    def _add_rows(self) -> None:
        columns = dict.fromkeys([*self._earlier_columns(), *COLUMNS])
        with (
            atomic_write(self.table) as partial,
            partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
        ):
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(self._earlier_rows(of_this_job=False))
            writer.writerows(self._rows())

    def _name(self, number: int) -> str:
        content, target = divmod(number, len(self.targets))
        return f"{self.content_stems[content]}__{self.target_stems[target]}.png"

    def _names(self) -> Iterator[str]:
        return map(self._name, range(self.count))

    def _state(self, file: Path) -> tuple[bool, bool]:
        """Whether the file is this job's, and whether it is also whole."""
        own = whole = False
        with suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            if file.is_file():
                with Image.open(file, formats=["PNG"]) as picture:
                    own = picture.info.get(_JOB) == self.job
                    picture.verify()
                whole = own
        return own, whole

    def _rows(self) -> Iterator[dict[str, str]]:
        pairs = itertools.product(self.contents, self.targets)
        for name, (content, target) in zip(self._names(), pairs, strict=True):
            cells = (name, content, target.style, target.class_name, target.sample)
            texts = (cell.encode(errors="backslashreplace").decode() for cell in cells)
            yield dict(zip(COLUMNS, map(spreadsheet_text, texts), strict=True))

    def _earlier_table(self) -> Iterator[list[str]]:
        if not self.table.is_file():
            return
        with self.table.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            try:
                yield from csv.reader(file)
            except csv.Error as error:
                raise UnbraidError(
                    f"Cannot add to {self.table}: {error}. Mend it or move it, then run the same "
                    "command again."
                ) from error

    def _earlier_columns(self) -> list[str]:
        """Those of the table that is there, if it is one of translations."""
        header = next(self._earlier_table(), [])
        return header if set(COLUMNS[:2]) <= set(header) else []

    def _earlier_rows(self, of_this_job: bool) -> Iterator[dict[str, str]]:
        """The rows about files of this job's names, or else all the others."""
        if not (columns := self._earlier_columns()):
            return
        starts = {spreadsheet_text(stem) for stem in self.content_stems}
        ends = {f"{stem}.png" for stem in self.target_stems}
        for cells in filter(None, itertools.islice(self._earlier_table(), 1, None)):
            row = dict(zip(columns, cells, strict=False))
            start, _, end = row.get("output", "").partition("__")
            if (start in starts and end in ends) == of_this_job:
                yield row
