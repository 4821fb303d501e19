"""The members of a zip or a tar, which are read in place and never extracted."""

import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

from unbraid.data.sources.files import File, LastOpened, Listing, stamp_of
from unbraid.errors import UnbraidError

MAX_MEMBERS = 5_000_000
MAX_MEMBER_BYTES = 2 * 10**9
MAX_ARCHIVE_BYTES = 10**12
MAX_EXPANSION = 200
"""How many times its own size an archive may unpack to, once that is past a gigabyte."""

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_ARCHIVE_FAULTS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, ValueError),
)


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


def list_archive(path: Path, opened: LastOpened) -> Listing:
    """Every member that is a file, clutter included."""

    def read(member: Callable[[], bytes]) -> bytes:
        with _archive_faults(path):
            return member()

    listing, status = Listing(), path.stat()
    allowance, stamp = _Allowance(path, status.st_size), stamp_of(status)
    with _archive_faults(path):
        if path.suffix.lower() == ".zip":
            members = _zip_members(path, allowance, opened)
        else:
            members = _tar_members(path, allowance, opened, listing.skipped)
    # As when unpacking, the last member of a name wins.
    files = {name: File(name, size, stamp, partial(read, member)) for name, size, member in members}
    listing.files = list(files.values())
    return listing


def _member_name(name: str) -> str:
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


def _zip_members(path: Path, allowance: _Allowance, opened: LastOpened) -> list[Member]:
    try:
        # macOS writes UTF-8 names without setting the flag that says so.
        archive = opened.get(lambda: zipfile.ZipFile(path, metadata_encoding="utf-8"))
    except UnicodeDecodeError:
        archive = opened.get(lambda: zipfile.ZipFile(path))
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
    path: Path, allowance: _Allowance, opened: LastOpened, skipped: list[tuple[str, str]]
) -> list[Member]:
    def open_tar() -> tarfile.TarFile:
        return tarfile.open(path, encoding="utf-8")

    archive = opened.get(open_tar)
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
        member = opened.get(open_tar).extractfile(info)
        return member.read() if member else b""

    in_order = sorted(stored.items(), key=lambda item: item[1].offset)
    return [(name, info.size, partial(read, info)) for name, info in in_order]
