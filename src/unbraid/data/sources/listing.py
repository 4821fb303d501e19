"""Listing the files of a folder, an archive, a container or data in memory."""

import os
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unbraid.data.sources.archives import TAR_SUFFIXES, list_archive
from unbraid.data.sources.containers import ROW_SUFFIXES, open_containers, read_sidecars
from unbraid.data.sources.files import (
    File,
    InMemory,
    LastOpened,
    Listing,
    Source,
    is_clutter,
    stamp_of,
)
from unbraid.errors import UnbraidError
from unbraid.files import OUTPUT_MARKER

_RUN_SIGNS = {"config.json", "previews", "run"}  # The last is in the demo's folder.
_OURS = "a folder that unbraid made"


@contextmanager
def list_files(path: Source, reader: int = 2, containers: bool = False) -> Iterator[Listing]:
    """The files at `path` without clutter and our own runs, readable inside the block.

    With `containers`, each image in a Parquet file, an array or a tar shard counts as a file.
    """
    if isinstance(path, InMemory):
        yield path.listing
        return
    with LastOpened() as opened:
        try:
            listing = _list(path, reader, containers, opened)
        except FileNotFoundError as error:
            raise UnbraidError(f"{path} does not exist. Check the path.") from error
        except OSError as error:
            raise UnbraidError(
                f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
            ) from error
        listing.reader = reader
        yield listing


def _list(path: Path, reader: int, containers: bool, opened: LastOpened) -> Listing:
    status, name = path.stat(), path.name.lower()
    if stat.S_ISDIR(status.st_mode):
        listing = _walk(path, reader)
        return open_containers(listing, opened) if containers and reader > 1 else listing
    if not stat.S_ISREG(status.st_mode):
        raise UnbraidError(f"{path} is neither a file nor a folder. Check the path.")
    if name.endswith((".zip", *TAR_SUFFIXES)):
        listing = _tidied(list_archive(path, opened), reader)
        is_shard = containers and reader > 1 and name.endswith(TAR_SUFFIXES)
        return read_sidecars(listing) if is_shard else listing
    listing = Listing([File(path.name, status.st_size, stamp_of(status), str(path))], single=True)
    has_rows = containers and name.endswith(ROW_SUFFIXES)
    return open_containers(listing, opened) if has_rows else listing


def _is_ours(entries: set[str], reader: int) -> bool:
    """Whether to pass a folder over. In other folders of ours, each picture says who made it."""
    return OUTPUT_MARKER in entries and (reader == 1 or not entries.isdisjoint(_RUN_SIGNS))


def _tidied(listing: Listing, reader: int) -> Listing:
    """An archive's files, less those that a walk through its folder would pass over."""
    markers = (file.name for file in listing.files if file.name.endswith(f"/{OUTPUT_MARKER}"))
    marked = {name.removesuffix(OUTPUT_MARKER): set[str]() for name in markers}
    for file in listing.files if marked else ():
        prefix = ""
        for part in file.name.split("/"):
            marked.get(prefix, set()).add(part)
            prefix += f"{part}/"
    ours = tuple(folder for folder, entries in marked.items() if _is_ours(entries, reader))
    listing.skipped += [(folder, _OURS) for folder in ours]
    listing.files = [
        file
        for file in listing.files
        if not file.name.startswith(ours) and not is_clutter(file.name)
    ]
    return listing


def _walk(root: Path, reader: int) -> Listing:
    listing = Listing()
    real = root.resolve()
    visited = set(real.parents)
    # Linked folders wait until last, so a folder reached both ways keeps its real name.
    waiting = deque([(real, "")])
    while waiting:
        folder, prefix = waiting.popleft()
        if folder in visited:
            continue
        visited.add(folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise
            listing.skipped.append((prefix, f"cannot be read: {error.strerror}"))
            continue
        if prefix and _is_ours({entry.name for entry in entries}, reader):
            listing.skipped.append((prefix, _OURS))
            continue
        for entry in entries:
            if is_clutter(entry.name):
                continue
            name = prefix + entry.name
            try:
                status = entry.stat()
            except OSError as error:
                reason = "a broken link" if entry.is_symlink() else str(error.strerror)
                listing.skipped.append((name, reason))
                continue
            if stat.S_ISDIR(status.st_mode):
                enqueue = waiting.append if entry.is_symlink() else waiting.appendleft
                enqueue((Path(entry.path).resolve(), f"{name}/"))
            elif stat.S_ISREG(status.st_mode):
                listing.files.append(File(name, status.st_size, stamp_of(status), entry.path))
            else:
                listing.skipped.append((name, "not a regular file"))
    return listing
