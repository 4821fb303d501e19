"""Listing the files of a folder or an archive. Archives are read in place, never extracted."""

import io
import lzma
import os
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from unbraid.errors import UnbraidError
from unbraid.files import OUTPUT_MARKER

MAX_MEMBERS = 5_000_000
MAX_MEMBER_BYTES = 2 * 10**9
MAX_ARCHIVE_BYTES = 10**12
MAX_EXPANSION = 200
"""How many times its own size an archive may unpack to, once that is past a gigabyte."""

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "icon\r"}
_ARCHIVE_FAULTS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, ValueError),
)


@dataclass(frozen=True, slots=True)
class File:
    name: str
    """Relative to the data, with forward slashes."""
    size: int
    stamp: str
    """Changes whenever the content may have changed."""
    place: str | Callable[[], bytes]
    """A path, or a function that reads an archive's member. Call that from one thread only."""

    def source(self) -> Path | io.BytesIO:
        return Path(self.place) if isinstance(self.place, str) else io.BytesIO(self.place())

    def read(self) -> bytes:
        return Path(self.place).read_bytes() if isinstance(self.place, str) else self.place()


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


@contextmanager
def list_files(path: Path, reader: int = 2) -> Iterator[Listing]:
    """The files at `path` without clutter and our own outputs, readable inside the block."""
    with ExitStack() as stack:
        try:
            status = path.stat()
            if stat.S_ISDIR(status.st_mode):
                listing = _walk(path)
            elif not stat.S_ISREG(status.st_mode):
                raise UnbraidError(f"{path} is neither a file nor a folder. Check the path.")
            elif path.name.lower().endswith((".zip", *_TAR_SUFFIXES)):
                listing = _archive(path, status, stack)
            else:
                file = File(path.name, status.st_size, _stamp(status), str(path))
                listing = Listing([file], single=True)
        except FileNotFoundError as error:
            raise UnbraidError(f"{path} does not exist. Check the path.") from error
        except OSError as error:
            raise UnbraidError(
                f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
            ) from error
        yield listing


def _stamp(status: os.stat_result) -> str:
    # The change time catches an edit whose modification time was put back.
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _walk(root: Path) -> Listing:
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
        if prefix and any(entry.name == OUTPUT_MARKER for entry in entries):
            continue
        for entry in entries:
            if _is_clutter(entry.name):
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
                listing.files.append(File(name, status.st_size, _stamp(status), entry.path))
            else:
                listing.skipped.append((name, "not a regular file"))
    return listing


@contextmanager
def _archive_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except _ARCHIVE_FAULTS as error:
        raise UnbraidError(
            f"Cannot read the archive {path}: it is damaged, incomplete or encrypted "
            f"({str(error).partition(chr(10))[0]}). Fetch it again, or unpack it yourself."
        ) from error


class _Allowance:
    """Counts an archive's members against the limits, from their headers alone."""

    def __init__(self, path: Path, archive_bytes: int) -> None:
        self.path, self.members, self.bytes = path, 0, 0
        self.most_bytes = min(MAX_ARCHIVE_BYTES, max(10**9, MAX_EXPANSION * archive_bytes))

    def admit(self, name: str, size: int) -> None:
        self.members += 1
        self.bytes += size
        if self.members > MAX_MEMBERS:
            fault = f"has more than {MAX_MEMBERS:,} members"
        elif size > MAX_MEMBER_BYTES:
            fault = f"holds {name}, of more than {MAX_MEMBER_BYTES / 1e9:g} GB"
        elif self.bytes > self.most_bytes:
            fault = f"unpacks to more than {self.most_bytes / 1e9:.3g} GB"
        else:
            return
        raise UnbraidError(
            f"The archive {self.path} {fault}, which is past the limit. "
            "If you trust it, unpack it and name the folder."
        )


Member = tuple[str, int, Callable[[], bytes]]


def _archive(path: Path, status: os.stat_result, stack: ExitStack) -> Listing:
    def read(member: Callable[[], bytes]) -> bytes:
        with _archive_faults(path):
            return member()

    listing, stamp = Listing(), _stamp(status)
    allowance = _Allowance(path, status.st_size)
    with _archive_faults(path):
        if path.suffix.lower() == ".zip":
            members = _zip_members(path, allowance, stack)
        else:
            members = _tar_members(path, allowance, stack, listing.skipped)
    # As when unpacking, the last member of a name wins.
    files = {name: File(name, size, stamp, partial(read, member)) for name, size, member in members}
    markers = (name for name in files if name.endswith(f"/{OUTPUT_MARKER}"))
    outputs = tuple(name.removesuffix(OUTPUT_MARKER) for name in markers)
    listing.files = [
        file
        for name, file in files.items()
        if not name.startswith(outputs) and not any(map(_is_clutter, name.split("/")))
    ]
    return listing


def _member_name(name: str) -> str:
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


def _zip_members(path: Path, allowance: _Allowance, stack: ExitStack) -> list[Member]:
    try:
        # macOS writes UTF-8 names without setting the flag that says so.
        archive = stack.enter_context(zipfile.ZipFile(path, metadata_encoding="utf-8"))
    except UnicodeDecodeError:
        archive = stack.enter_context(zipfile.ZipFile(path))
    members: list[Member] = []
    for info in archive.infolist():
        allowance.admit(info.filename, info.file_size)
        if not info.filename.endswith(("/", "\\")):
            read = partial(_read_zip_member, archive, info)
            members.append((_member_name(info.filename), info.file_size, read))
    return members


def _read_zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    with archive.open(info) as member:
        return member.read(info.file_size + 1)  # Bounded, in case the header lies.


def _tar_members(
    path: Path, allowance: _Allowance, stack: ExitStack, skipped: list[tuple[str, str]]
) -> list[Member]:
    archive = stack.enter_context(tarfile.open(path, encoding="utf-8"))  # noqa: SIM115
    stored: dict[str, tarfile.TarInfo] = {}
    links: dict[str, str] = {}
    for info in archive:
        allowance.admit(info.name, info.size)
        name = _member_name(info.name)
        if info.isfile():
            stored[name] = info
        elif info.islnk() or info.issym():
            start = posixpath.dirname(name) if info.issym() else ""
            links[name] = _member_name(posixpath.join(start, info.linkname))
    # tarfile takes a cut between two members for the end, where a block of zeros belongs.
    if archive.fileobj is not None and archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
        raise EOFError("it ends too early")
    for name, target in links.items():
        if target in stored:
            stored[name] = stored[target]
        else:
            skipped.append((name, "a link to something other than a file of the archive"))

    # A compressed tar can only be read forwards: links follow their target and reuse its bytes.
    @lru_cache(maxsize=1)
    def read(info: tarfile.TarInfo) -> bytes:
        member = archive.extractfile(info)
        return member.read() if member else b""

    in_order = sorted(stored.items(), key=lambda item: item[1].offset)
    return [(name, info.size, partial(read, info)) for name, info in in_order]
