"""Finding the tables that an option names or that the data brings along."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from unbraid.data.labels.delimited import MAX_TABLE_BYTES
from unbraid.data.labels.matching import FileFinder, Matcher
from unbraid.data.labels.split_names import split_named, without_splits
from unbraid.data.labels.structure import LABEL_HEADERS
from unbraid.data.labels.tables import Table, read_table
from unbraid.data.sources.files import File, Listing
from unbraid.errors import UnbraidError


@dataclass
class TableFiles:
    root: Path | None
    """Where the data lies, unless it is in memory."""
    listing: Listing
    splits: dict[str, str]
    """For each image file."""
    reader: int
    used: set[str] = field(default_factory=set)
    """Files of the data that were read as tables."""

    def find(self, name: str) -> list[File]:
        """In the working directory, else in the data, where each folder may have its own."""
        for path in (Path(name).expanduser(), *([self.root / name] if self.root else [])):
            if path.is_file():
                return [on_disk(path, self.root)]
        return self.inside(name)

    def inside(self, name: str) -> list[File]:
        tail = "/" + PurePosixPath(name.replace("\\", "/")).as_posix().lower()
        files = [file for file in self.listing.files if f"/{file.name.lower()}".endswith(tail)]
        highest = min((file.name.count("/") for file in files), default=0)
        return [file for file in files if file.name.count("/") == highest]

    def read(
        self, files: list[File], columns: list[str] | None, usual: tuple[str, ...] = LABEL_HEADERS
    ) -> Table:
        """The tables as one. Their like for another split adds what it says of that split."""
        first, *rest = sorted(files, key=lambda file: self._split_of(file) != "train")
        table = self._read(first, columns, usual)
        values, orphans = dict(table.values), list(table.orphans)
        same_columns = [] if table.one_hot else table.columns
        for file in rest or self._for_other_splits(first):
            split = self._split_of(file)
            try:
                more = self._read(file, same_columns, usual)
            except UnbraidError:
                if split in (None, self._split_of(first)):
                    raise
                continue  # A contest's test table has no labels.
            orphans += more.orphans
            for image, row in more.values.items():
                if split in (None, self.splits[image]) and values.setdefault(image, row) != row:
                    raise UnbraidError(
                        f"{first.name} and {file.name} disagree about {image}. "
                        "Give one table by its whole path, or mend the row."
                    )
        return replace(table, values=values, orphans=orphans)

    @cached_property
    def _finder(self) -> FileFinder:
        return FileFinder(list(self.splits))

    @cached_property
    def _split_names(self) -> set[str]:
        return set(self.splits.values())

    def _split_of(self, file: File) -> str | None:
        if len(self._split_names) == 1 or self.reader == 1:
            return None
        path = PurePosixPath(file.name)
        parts = [path.name] if Path(file.name).is_absolute() else reversed(path.parts)
        split = next(filter(None, map(split_named, parts)), None)
        return split if split in self._split_names else None

    def _for_other_splits(self, table: File) -> list[File]:
        """test.csv for train.csv, or test/labels.csv for train/labels.csv."""
        if (split := self._split_of(table)) is None:
            return []
        near = self.listing.files
        if Path(table.name).is_absolute():
            with suppress(OSError):
                paths = sorted(Path(table.name).parent.glob(f"*{Path(table.name).suffix}"))
                near = [on_disk(path, self.root) for path in paths]
        shape = without_splits(table.name)
        alike = (file for file in near if file.name not in self.splits)
        return [
            file
            for file in alike
            if without_splits(file.name) == shape and self._split_of(file) not in (None, split)
        ]

    def _read(self, file: File, columns: list[str] | None, usual: tuple[str, ...]) -> Table:
        self.used.add(file.name)
        if file.size > MAX_TABLE_BYTES:
            raise UnbraidError(
                f"{file.name} is past the limit of {MAX_TABLE_BYTES // 10**6} MB for a table. "
                "Keep only the columns that you need."
            )
        try:
            raw = file.read()
        except OSError as error:
            raise UnbraidError(
                f"Cannot read {file.name}: {error.strerror}. Check its permissions."
            ) from error
        matcher = Matcher(
            self._finder,
            self.reader,
            self.root,
            home=Path(file.place).parent if isinstance(file.place, str) else None,
            folder="" if Path(file.name).is_absolute() else posixpath.dirname(file.name),
            split=self._split_of(file),
            splits=self.splits,
        )
        return read_table(raw, title_of(file), matcher, columns, usual)


def on_disk(path: Path, root: Path | None) -> File:
    """Named as the data's listing names it, or by its absolute path if it lies outside."""
    path = path.parent.resolve() / path.name
    name = path.relative_to(root) if root and path.is_relative_to(root) else path
    return File(name.as_posix(), path.stat().st_size, "", str(path))


def title_of(file: File) -> str:
    return Path(file.name).name if Path(file.name).is_absolute() else file.name
