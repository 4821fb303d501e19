"""Matching the file names that a table gives to the images of the data."""

import filecmp
import os
import posixpath
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from unbraid.data.decode import IMAGE_SUFFIXES
from unbraid.data.labels.folders import without_wrappers
from unbraid.data.labels.split_names import split_named

_NUMBER = re.compile(r"0*(\d{1,30})(?:\.0+)?")
_ABSOLUTE = re.compile(r"[/\\~]|\w+:")


class FileFinder:
    """Finds the image that a cell means, from any tail of its path or a longer path to it."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.short = dict(zip(names, without_wrappers(names), strict=True))
        self.whole: list[dict[str, list[str]]] = [{}, {}]
        self.tails: list[dict[str, list[str]]] = [{}, {}]
        for name, short in self.short.items():
            for whole, key in zip(self.whole, _spellings(short), strict=True):
                whole.setdefault(key, []).append(name)
            for tails, key in zip(self.tails, _spellings(name), strict=True):
                for tail in _tails(key):
                    tails.setdefault(tail, []).append(name)

    def find(self, cell: str) -> list[str]:
        for whole, tails, key in zip(self.whole, self.tails, _spellings(cell), strict=True):
            if found := whole.get(key) or tails.get(key):
                return found
            for tail in _tails(key):
                if tail in whole:
                    return whole[tail]
        return []

    def ending(self, path: str) -> list[str]:
        """The images whose names end in all of `path`."""
        exact, loose = _spellings(path)
        return self.tails[0].get(exact) or self.tails[1].get(loose) or []

    def numbered(self, cell: str) -> list[str]:
        """003.png for 3 or 3.0, which is what a spreadsheet makes of 003."""
        number = _NUMBER.fullmatch(cell)
        return self._by_number.get(number[1], []) if number else []

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            if number := _NUMBER.fullmatch(posixpath.basename(_spellings(name)[1])):
                found.setdefault(number[1], []).append(name)
        return found

    @cached_property
    def folders(self) -> set[str]:
        return {name[: cut.start()] for name in self.names for cut in re.finditer("/", name)}

    @cached_property
    def names_repeat(self) -> bool:
        return len({posixpath.basename(_spellings(name)[1]) for name in self.names}) < len(
            self.names
        )


@dataclass(frozen=True)
class Matcher:
    """Matches the cells of one table, which speaks of its own folder or split first."""

    files: FileFinder
    reader: int = 2
    root: Path | None = None
    """Where the data lies."""
    home: Path | None = None
    """The table's folder on the disk."""
    folder: str = ""
    """The table's folder within the data."""
    split: str | None = None
    """The table's split, one of `splits`."""
    splits: Mapping[str, str] = field(default_factory=dict)

    def find(self, cell: str) -> list[str]:
        if self.reader == 1:
            return self.files.find(cell)
        if self.folder and (beside := self.files.ending(f"{self.folder}/{cell}")):
            return beside
        found = self.files.find(cell) or self.files.numbered(cell)
        if self.files.names_repeat:
            found = [name for name in found if self._is_own(name) or self._is_spelt_out(cell, name)]
        return found

    def strays(self, matches: Mapping[str, str]) -> set[str]:
        """Of cells and the images that they end in, the cells that lead to another folder.

        The data may have moved since the table was written, so an unknown folder is trusted,
        unless other rows come closer to the real one.
        """
        if self.reader == 1:
            return set()
        fits = {cell: self._fit(cell, name) for cell, name in matches.items()}
        best = {False: 0.0, True: 0.0}
        for cell, fit in fits.items():
            absolute = bool(_ABSOLUTE.match(cell))
            best[absolute] = max(best[absolute], fit)
        return {cell for cell, fit in fits.items() if fit < best[bool(_ABSOLUTE.match(cell))]}

    def _is_own(self, name: str) -> bool:
        if self.split:
            return self.splits[name] == self.split
        return self.folder not in self.files.folders or name.startswith(f"{self.folder}/")

    def _is_spelt_out(self, cell: str, name: str) -> bool:
        return len(_folders(cell)) >= self.files.short[name].count("/") > 0

    def _fit(self, cell: str, name: str) -> float:
        """How many folders above the data's own agree: all, some, or -1 for another's image."""
        path = posixpath.normpath(cell.replace("\\", "/"))
        pairs = zip(_folders(path)[::-1], _folders(f"{self.root}/{name}")[::-1], strict=False)
        for depth, (given, real) in enumerate(pairs, -self.files.short[name].count("/")):
            if given != real:
                splits = {split_named(given), split_named(real)} - {None}
                return (
                    -1 if len(splits) == 2 or self._is_another_file(path, name) else max(depth, 0)
                )
        return float("inf")

    def _is_another_file(self, path: str, name: str) -> bool:
        if self.root is None or not os.path.isfile(own := self.root / name):  # noqa: PTH113
            return False
        for base in filter(None, (self.home, self.root.parent)):
            other = base / posixpath.dirname(path) / own.name
            # os.path, since it answers no to any path that cannot exist, where pathlib raises.
            if os.path.isdir(other.parent):  # noqa: PTH112
                return not (os.path.isfile(other) and filecmp.cmp(other, own))  # noqa: PTH113
        return False


def _spellings(path: str) -> tuple[str, str]:
    """A path exactly, and without letter case or image suffix."""
    exact = posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))
    loose = exact.casefold()
    return exact, loose.rpartition(".")[0] if loose.endswith(IMAGE_SUFFIXES) else loose


def _folders(path: str) -> list[str]:
    return [part for part in _spellings(path)[1].split("/")[:-1] if part not in ("", "..")]


def _tails(path: str) -> list[str]:
    parts = path.split("/")[-64:]
    return ["/".join(parts[start:]) for start in range(len(parts))]
