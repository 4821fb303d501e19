"""What every source of images gives: files that can be read, and what is known of them."""

import io
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray
from PIL import Image

from unbraid.data.decode import Original
from unbraid.errors import UnbraidError

T = TypeVar("T")

Content: TypeAlias = bytes | Image.Image | NDArray[Any]

MAX_ROWS = 5_000_000
IMAGE_KEYS = ("image", "images", "img", "imgs", "pixel_values", "x", "data")
LABEL_KEYS = ("label", "labels", "class", "classes", "cls", "target", "targets", "y")
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "icon\r"}


@dataclass(frozen=True, slots=True)
class File:
    name: str
    """Relative to the data, with forward slashes."""
    size: int
    stamp: str
    """Changes whenever the content may have changed."""
    place: str | Callable[[], Content]
    """A path, or a function that reads a member or a row. Call that from one thread only."""
    is_image: bool = False
    """Whether it is known to be one, whatever it is called."""

    def source(self) -> Original:
        if isinstance(self.place, str):
            return Path(self.place)
        content = self.place()
        return io.BytesIO(content) if isinstance(content, bytes) else content

    def read(self) -> bytes:
        content = Path(self.place).read_bytes() if isinstance(self.place, str) else self.place()
        assert isinstance(content, bytes), "a decoded image has no file to read"
        return content


@dataclass
class Listing:
    files: list[File] = field(default_factory=list)
    """In the order in which they are quickest to read."""
    skipped: list[tuple[str, str]] = field(default_factory=list)
    single: bool = False
    """Whether the path was one plain file."""
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    """What a container says of its own images: for each column, the value for each file's name."""
    notes: list[str] = field(default_factory=list)
    """Sentences that say how the files were found."""
    chosen: bool = False
    """Whether the user gave the images one by one, so that all are used, in that order."""
    reader: int = 2
    """The rules by which it was made: 1 for runs from before release 0.4."""

    def note_down(self, name: str, values: dict[str, Any]) -> None:
        """Enter what is known of one file in the columns."""
        for column, value in values.items():
            if text := as_text(value):
                self.columns.setdefault(column, {})[name] = text


@dataclass(frozen=True)
class InMemory:
    """Images that a program holds. `as_source` makes one."""

    title: str
    listing: Listing = field(repr=False)

    def __str__(self) -> str:
        return self.title


Source: TypeAlias = Path | InMemory


class LastOpened(ExitStack):
    """Keeps one file open at a time, since a folder can hold more shards than a process may."""

    _opener: object = None
    _opened: Any = None

    def get(self, opener: Callable[[], AbstractContextManager[T]]) -> T:
        if opener is not self._opener:
            self._opener = None
            self.close()
            self._opened, self._opener = self.enter_context(opener()), opener
        return self._opened


def is_clutter(name: str) -> bool:
    """Whether a file, or a folder above it, is hidden or was left by the system."""
    return any(part.startswith(".") or part.lower() in _CLUTTER for part in name.split("/"))


def stamp_of(status: os.stat_result) -> str:
    # The change time catches an edit whose modification time was put back.
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def as_text(value: Any) -> str:
    """A label or a pose as text, which is empty if the value is missing."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float):
        return str(value).removesuffix(".0").replace("nan", "")
    return "" if value is None else str(value).strip()


def class_name(value: Any, classes: Sequence[str] | None) -> Any:
    """The name of a numbered class, where the data has names. -1 stands for none."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if not classes or not isinstance(value, int) or value >= len(classes):
        return value
    return classes[value] if value >= 0 else None


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise UnbraidError(
            f"The data holds {count:,} images in one piece, past the limit of {MAX_ROWS:,}. "
            "Use a part of it."
        )
