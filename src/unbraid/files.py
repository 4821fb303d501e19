"""Writing files so that a crash or a mistake loses nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unbraid.errors import UnbraidError

# A folder that holds this file is an output of ours, and is never read as data.
OUTPUT_MARKER = ".unbraid"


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


def require_suffix(path: Path, suffix: str) -> None:
    if path.suffix.lower() != suffix:
        raise UnbraidError(f"This command writes a {suffix} file. Give {path} that ending.")
