"""Matching the file names that a table gives to the images of the data."""

import posixpath
import unicodedata
from collections.abc import Sequence

from unbraid.data.decode import IMAGE_SUFFIXES
from unbraid.data.labels.folders import without_wrappers


class FileFinder:
    """Finds the image that a cell means, from any tail of its path or a longer path to it."""

    def __init__(self, names: Sequence[str]) -> None:
        self.whole: list[dict[str, list[str]]] = [{}, {}]
        self.tails: list[dict[str, list[str]]] = [{}, {}]
        for name, short in zip(names, without_wrappers(names), strict=True):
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


def _spellings(path: str) -> tuple[str, str]:
    """A path exactly, and without letter case or image suffix."""
    exact = posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))
    loose = exact.casefold()
    return exact, loose.rpartition(".")[0] if loose.endswith(IMAGE_SUFFIXES) else loose


def _tails(path: str) -> list[str]:
    parts = path.split("/")[-64:]
    return ["/".join(parts[start:]) for start in range(len(parts))]
