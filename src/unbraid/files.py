"""Writing files so that a crash or a mistake loses nothing."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from unbraid.errors import UnbraidError

# A folder that holds this file is an output of ours, and is never read as data.
OUTPUT_MARKER = ".unbraid"
# Written into every PNG of ours, so that one saved among the data is not taken for data.
PNG_SIGNATURE = ("Software", "unbraid")
_LONGEST_STEM = 100  # Bytes. Two of them must fit in a file name.


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which replaces `path` once it is whole and on disk."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise UnbraidError(
            f"Cannot write {path}: {error.strerror or error}. What was there before is unchanged. "
            "Check the free space and the permissions, then run the command again."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def refuse_overwrite(path: Path, force: bool) -> None:
    if path.is_dir():
        raise UnbraidError(f"{path} is a folder. Name a file.")
    if path.exists() and not force:
        raise UnbraidError(f"{path} already exists. Choose another name, or pass --force.")


def spreadsheet_text(text: str) -> str:
    """Keep a user's text from being run as a formula when a CSV file is opened."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def is_vacant(folder: Path) -> bool:
    """Whether `folder` is absent, or holds only what a file browser or a killed start leaves."""
    if not folder.is_dir():
        return not folder.exists()
    litter = (OUTPUT_MARKER, ".lock", ".DS_Store", "Thumbs.db", "desktop.ini")
    return all(
        entry.name in litter or entry.name.startswith(".partial-") for entry in folder.iterdir()
    )


def claim_folder(folder: Path, names: Iterable[str], force: bool) -> None:
    """Make sure that `names` can be written into `folder`, and mark a new one as an output."""
    if folder.exists() and not folder.is_dir():
        raise UnbraidError(f"{folder} is a file. Name a folder.")
    if is_vacant(folder):  # A folder that also holds the user's images must stay readable as data.
        with atomic_write(folder / OUTPUT_MARKER) as partial:
            partial.touch()
        return
    for name in names:
        refuse_overwrite(folder / name, force)


def require_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        kinds = " or ".join(suffixes)
        raise UnbraidError(f"This command writes a {kinds} file. Give {path} that ending.")


def distinct_stems(names: list[str]) -> list[str]:
    """Parts of file names: flat, free of `__`, and different even where case is ignored."""
    stems, used = [], dict[str, int]()
    for name in names:
        stem = name.removesuffix(PurePosixPath(name).suffix)
        stem = re.sub(r'[_/\\:*?"<>|\x00-\x1f]+', "_", stem)
        stem = stem.encode(errors="replace")[-_LONGEST_STEM:].decode(errors="ignore")
        free = stem = stem.strip("_").lstrip("._") or "image"
        while free.casefold() in used:
            used[stem.casefold()] += 1
            free = f"{stem}-{used[stem.casefold()]}"
        used[free.casefold()] = 1
        stems.append(free)
    return stems
