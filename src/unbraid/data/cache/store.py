"""The folder of packs: where it is, who is using what, and what to delete.

Whoever reads or writes a pack first takes a lease on its key: a locked file, which dies with its
process. Leases are taken, and packs deleted, only under the folder's one lock.
"""

import math
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from unbraid.errors import UnbraidError

DEFAULT_CAP_GB = 20.0
_OURS = re.compile(r"([0-9a-f]{32})\.(pack|partial|lock|[0-9a-f]{32}\.lease)")


@dataclass(frozen=True)
class Entry:
    files: list[Path]
    size: int
    last_used: float
    in_use: bool
    whole: bool


def packs_folder() -> Path:
    place = os.environ.get("UNBRAID_CACHE") or platformdirs.user_cache_dir("unbraid", False)
    return Path(place).expanduser().absolute() / "packs"


def cap_bytes() -> int:
    text = os.environ.get("UNBRAID_CACHE_GB") or str(DEFAULT_CAP_GB)
    with suppress(ValueError):
        if 0 <= float(text) * 1e9 < math.inf:
            return int(float(text) * 1e9)
    raise UnbraidError(f"UNBRAID_CACHE_GB is '{text}'. Set it to a number of gigabytes, like 20.")


@contextmanager
def cache_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnbraidError(
            f"Cannot write the image cache in {packs_folder()}: {error.strerror or error}. "
            "Free some space (`unbraid cache --clear`), or set UNBRAID_CACHE to another folder."
        ) from error


def take_lease(key: str) -> Callable[[], None]:
    """Keep a key's files from deletion until the returned function is called."""
    path = packs_folder() / f"{key}.{uuid.uuid4().hex}.lease"
    lease, owner = FileLock(path, thread_local=False), os.getpid()
    with _folder_lock():
        lease.acquire()

    def release() -> None:
        if os.getpid() == owner:  # A forked child shares the lock, and must not give it up.
            lease.release()
            with suppress(OSError):
                path.unlink()

    return release


@contextmanager
def entry(key: str) -> Iterator[Path]:
    """The place of something derived from images, which is kept and deleted as packs are."""
    with cache_faults():
        release = take_lease(key)
    try:
        path = packs_folder() / f"{key}.pack"
        with suppress(OSError):
            os.utime(path)
        with FileLock(path.with_suffix(".lock")):
            yield path
        shrink_to(cap_bytes())
    finally:
        release()


def entries() -> list[Entry]:
    """The packs, least recently used first."""
    if not packs_folder().is_dir():
        return []
    with cache_faults(), _folder_lock():
        return [entry for entry in _entries() if entry.size]


def shrink_to(size: int) -> int:
    """Delete leftovers, then idle packs until `size` bytes remain. Returns the bytes freed."""
    if not packs_folder().is_dir():
        return 0
    with cache_faults(), _folder_lock():
        found, freed = _entries(), 0
        excess = sum(entry.size for entry in found) - size
        for entry in sorted(found, key=lambda entry: entry.whole):
            if not entry.in_use and (freed < excess or not entry.whole):
                with suppress(PermissionError):  # Another user's, or still mapped on Windows.
                    for file in entry.files:
                        file.unlink(missing_ok=True)
                    freed += entry.size
        return freed


def _folder_lock() -> FileLock:
    packs_folder().mkdir(parents=True, exist_ok=True)
    return FileLock(packs_folder() / ".lock")


def _entries() -> list[Entry]:
    by_key: dict[str, dict[Path, os.stat_result]] = defaultdict(dict)
    for path in packs_folder().iterdir():
        if match := _OURS.fullmatch(path.name):
            with suppress(FileNotFoundError):
                by_key[match[1]][path] = path.stat()
    found = [
        Entry(
            files=list(files),
            size=sum(status.st_size for status in files.values()),
            last_used=max(
                (status.st_mtime for path, status in files.items() if path.suffix == ".pack"),
                default=max(status.st_mtime for status in files.values()),
            ),
            in_use=any(path.suffix == ".lease" and _is_held(path) for path in files),
            whole=any(path.suffix == ".pack" for path in files),
        )
        for files in by_key.values()
    ]
    return sorted(found, key=lambda entry: entry.last_used)


def _is_held(lease: Path) -> bool:
    try:
        with FileLock(lease, blocking=False):
            return False
    except (Timeout, PermissionError):
        return True
