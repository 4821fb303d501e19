"""Decoding files once into a pack, from which later runs read the rows that they need.

A pack file is the pixels, then a JSON index, then the length of the pixels and a checksum.
"""

import hashlib
import importlib.util
import io
import json
import os
import struct
import weakref
import zlib
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
import PIL
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from unbraid.console import announced, say
from unbraid.data.boxes import Box
from unbraid.data.cache import store
from unbraid.data.decode import Original
from unbraid.data.decoding.formats import Unreadable
from unbraid.data.decoding.levels import Extent, choose_range, describe_range
from unbraid.data.decoding.pillow import FORMATS
from unbraid.data.framing import Framing
from unbraid.data.imageset import Pixels
from unbraid.data.sources.files import File
from unbraid.data.sources.subimages import View, expected_views, read_views
from unbraid.sizes import area, sides

T = TypeVar("T")
_FORMAT = 3  # Raise this whenever the same file would give other pixels or another index.
_TRAILER = struct.Struct("<QI")
_READ_AHEAD_BYTES = 2**28
_SMALL_BYTES = 2**23


class Row(NamedTuple):
    file: int
    """Index into the files that were packed."""
    part: str
    hash: int
    width: int
    height: int
    ours: bool
    photo: bool


@dataclass(frozen=True)
class Pack:
    pixels: Pixels
    rows: list[Row]
    faults: dict[int, str]
    """Why a file gave no image, by its index."""
    framing: Framing
    """As given, with whatever was left to the data decided."""
    notes: list[str]
    known_layout: bool = False
    """Whether the files are of a known data set, whose images are framed already."""


class _FilePixels:
    """Mapped anew for each read. A lasting map would come to count every image as memory in use."""

    def __init__(self, path: Path, shape: tuple[int, ...], release: Callable[[], None]) -> None:
        self.file, self.shape = path.open("rb"), shape
        weakref.finalize(self, release)
        weakref.finalize(self, self.file.close)

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        return np.asarray(np.memmap(self.file, np.uint8, "r", shape=self.shape)[rows])

    def __deepcopy__(self, memo: object) -> "_FilePixels":
        return self


def pack_files(
    files: Sequence[File], framing: Framing, cache_small: bool = True, cuts: Sequence[Box] = ()
) -> Pack:
    """Decode `files`, or find them decoded. Without `cache_small`, a few stay in memory.

    `cuts` are one for each file, as `read_views` takes them.
    """
    expected = sum(expected_views(file.name) for file in files) * area(framing.size) * 3
    if not cache_small and expected <= _SMALL_BYTES:
        stream = io.BytesIO()
        length, index = _write(files, framing, cuts, stream)
        pixels = np.frombuffer(stream.getbuffer(), np.uint8, length)
        return _assemble(pixels.reshape, index, framing)
    key, cap = pack_key(files, framing, cuts), store.cap_bytes()
    path = store.packs_folder() / f"{key}.pack"
    with store.cache_faults():
        release = store.take_lease(key)
        try:
            with _packing_lock(path):
                found = _verify(path)
                if found is None:
                    store.shrink_to(cap - expected)
                    found = _write_file(files, framing, cuts, path)
                with suppress(PermissionError):
                    path.touch()
            store.shrink_to(cap)
            return _assemble(lambda shape: _FilePixels(path, shape, release), found[1], framing)
        except BaseException:
            release()
            raise


def pack_key(files: Sequence[File], framing: Framing, cuts: Sequence[Box] = ()) -> str:
    codecs = importlib.util.find_spec("imagecodecs") is not None
    recipe = (_FORMAT, PIL.__version__, FORMATS, codecs, framing.model_dump_json(), [*cuts])
    digest = hashlib.blake2b(ascii(recipe).encode(), digest_size=16)
    for file in files:
        digest.update(ascii((file.name, file.stamp)).encode())
    return digest.hexdigest()


def _packing_lock(path: Path) -> FileLock:
    lock = FileLock(path.with_suffix(".lock"))
    try:
        with lock.acquire(timeout=2):
            pass
    except Timeout:
        say("Another job is packing the same images. Waiting for it.")
    return lock


def _assemble(shaped: Callable[[tuple[int, ...]], Pixels], index: bytes, framing: Framing) -> Pack:
    rows, faults, extents = json.loads(index)
    shape, notes = (len(rows), *sides(framing.size)[::-1], 3), []
    if extents := [Extent(*extent) for extent in extents]:
        notes.append(describe_range(extents, framing.range))
        framing = framing.model_copy(update={"range": framing.range or choose_range(extents)})
    return Pack(shaped(shape), [Row(*row) for row in rows], dict(faults), framing, notes)


def _verify(path: Path) -> tuple[int, bytes] | None:
    """The length of the pixels and the index, if the pack is there and whole."""
    if not path.exists():
        return None
    end = path.stat().st_size - _TRAILER.size
    if end > 0:
        with path.open("rb") as stream:
            checksum = 0
            for start in range(0, end, 2**20):
                checksum = zlib.crc32(stream.read(min(2**20, end - start)), checksum)
            length, recorded = _TRAILER.unpack(stream.read())
            if recorded == zlib.crc32(str(length).encode(), checksum):
                stream.seek(length)
                return length, stream.read(end - length)
    say("The cached images were damaged. Packing them again.")
    return None


def _write_file(
    files: Sequence[File], framing: Framing, cuts: Sequence[Box], path: Path
) -> tuple[int, bytes]:
    partial = path.with_suffix(".partial")
    try:
        # Plain writes, since a full disk kills a process that writes through a mapping.
        with partial.open("wb") as stream:
            written = _write(files, framing, cuts, stream)
        partial.replace(path)  # No fsync: the checksum catches what a power cut leaves.
    finally:
        partial.unlink(missing_ok=True)
    return written


def _write(
    files: Sequence[File], framing: Framing, cuts: Sequence[Box], stream: BinaryIO
) -> tuple[int, bytes]:
    def read(number: int, source: Original) -> list[View]:
        return read_views(files[number].name, source, framing, cuts[number] if cuts else None)

    rows, faults, extents, checksum = [], [], list[Extent](), 0
    with closing(in_parallel(files, read)) as results:
        for number, result in enumerate(announced(results, len(files), "Packing images")):
            try:
                views = result.result()
            except Unreadable as fault:
                views = []
                faults.append((number, str(fault)))
            for view in views:
                pixels = view.pixels.tobytes()
                stream.write(pixels)
                checksum = zlib.crc32(pixels, checksum)
                digest = int.from_bytes(hashlib.sha256(pixels).digest()[:8], "little", signed=True)
                rows.append(
                    Row(number, view.part, digest, *view.source_size, view.ours, view.photo)
                )
                extents += [view.extent] if view.extent else []
    found = choose_range(extents) if extents else None
    if framing.range is None and any(choose_range([extent]) != found for extent in extents):
        # Each deep image was scaled by its own range. Only now is the whole set's known.
        stream.seek(0)
        stream.truncate()
        return _write(files, framing.model_copy(update={"range": found}), cuts, stream)
    length, index = stream.tell(), json.dumps([rows, faults, extents]).encode()
    checksum = zlib.crc32(index + str(length).encode(), checksum)
    stream.write(index + _TRAILER.pack(length, checksum))
    return length, index


def in_parallel(
    files: Sequence[File], work: Callable[[int, Original], T]
) -> Generator[Future[T], None, None]:
    """Work on a bounded number of files ahead. Threads leave no orphans and need no main guard."""
    workers = min(8, os.cpu_count() or 1)
    pool = ThreadPoolExecutor(workers)
    ahead: deque[tuple[Future[T], int]] = deque()
    try:
        for number, file in enumerate(files):
            ahead.append((pool.submit(work, number, file.source()), file.size))
            while len(ahead) > 2 * workers or sum(size for _, size in ahead) > _READ_AHEAD_BYTES:
                yield ahead.popleft()[0]
        yield from (future for future, _ in ahead)
    finally:
        pool.shutdown(cancel_futures=True)
