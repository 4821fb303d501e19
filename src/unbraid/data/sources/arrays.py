"""Arrays of images in .npy, .npz and HDF5 files, read a block of rows at a time."""

import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from unbraid.data.decoding.formats import Unreadable, check_size
from unbraid.data.sources.files import (
    IMAGE_KEYS,
    LABEL_KEYS,
    File,
    LastOpened,
    Listing,
    check_rows,
    class_name,
)
from unbraid.extras import require_extra

ARRAY_SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")
_CHANNELS = (1, 3, 4)
_SMALLEST_SIDE = 8  # Below it, an array is a table of points or codes.
_MOST_FACTORS = 64
_CLASS_NAMES = ("class_names", "label_names")
_BLOCK_BYTES, _LARGEST_BLOCK_BYTES = 2**20, 2**28
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")


@dataclass(frozen=True)
class Axes:
    """How an array holds images."""

    stacked: bool
    """Whether the first axis counts images."""
    channels_first: bool
    size: tuple[int, ...]

    def upright(self, image: NDArray[Any]) -> NDArray[Any]:
        """One image of the array, as H x W x C."""
        return np.moveaxis(image, 0, 2) if self.channels_first else np.atleast_3d(image)


def axes_of(shape: tuple[int, ...], floats: bool) -> Axes | None:
    """None if they are not images. Where both ends could be channels, floats have them first."""
    if not 2 <= len(shape) <= 4 or 0 in shape:
        return None
    if len(shape) == 2:
        return Axes(False, False, shape)
    first, last = shape[-3] in _CHANNELS, shape[-1] in _CHANNELS
    first = first and (floats or not last)
    if first or last:
        return Axes(len(shape) == 4, first, shape[-2:] if first else shape[-3:-1])
    return Axes(True, False, shape[1:]) if len(shape) == 3 else None


class _Stored:
    """An array in NumPy's format. It is not mapped, since mapped pages count as memory in use."""

    def __init__(self, stream: IO[bytes]) -> None:
        old = npy.read_magic(stream) == (1, 0)
        header = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        self.shape, self.by_columns, self.dtype = header
        self.stream, self.start = stream, stream.tell()
        # In Fortran's order, every image is spread over the whole file.
        self.chunks = self.shape if self.by_columns else None

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        row_bytes = _row_bytes(self)
        self.stream.seek(self.start + start * row_bytes)
        values = np.frombuffer(self.stream.read((stop - start) * row_bytes), self.dtype)
        return values.reshape((-1, *self.shape[1:]), order="F" if self.by_columns else "C")


class _Arrays:
    """The arrays of an open file, by name, and the block of rows that was read last."""

    def __init__(self, by_name: dict[str, Any]) -> None:
        self.by_name = by_name
        self.place: tuple[str, int] | None = None

    def row(self, name: str, row: int) -> NDArray[Any]:
        array = self.by_name[name]
        # A compressed chunk is unpacked whole, so all of its rows are read together.
        rows = array.chunks[0] if array.chunks else _BLOCK_BYTES // _row_bytes(array)
        if not isinstance(array, _Stored):
            rows = min(rows, _LARGEST_BLOCK_BYTES // _row_bytes(array))
        rows = max(rows, 1)
        start = row - row % rows
        if self.place != (name, start):
            self.block, self.place = array[start : start + rows], (name, start)
        return self.block[row - start]


@contextmanager
def _open_arrays(path: Path) -> Iterator[_Arrays]:
    by_name: dict[str, Any] = {}
    with ExitStack() as stack:
        if path.suffix.lower() == ".npy":
            for each in (path, *_label_files(path)):
                by_name[each.stem] = _Stored(stack.enter_context(each.open("rb")))
        elif path.suffix.lower() == ".npz":
            archive = stack.enter_context(zipfile.ZipFile(path))
            for name in archive.namelist():
                if name.endswith(".npy"):
                    by_name[name[:-4]] = _Stored(stack.enter_context(archive.open(name)))
        else:
            require_extra("hdf5")
            import h5py

            stack.enter_context(h5py.File(path, "r")).visititems(by_name.__setitem__)
        # That leaves out groups, single values, and Python objects, which are never unpickled.
        yield _Arrays(
            {
                name: array
                for name, array in by_name.items()
                if getattr(array, "shape", None)
                and not (isinstance(array, _Stored) and array.dtype.hasobject)
            }
        )


def _label_files(images: Path) -> list[Path]:
    """labels.npy for images.npy, and y_train.npy for x_train.npy."""
    word = re.compile(rf"(?<![^\W_])({'|'.join(IMAGE_KEYS)})(?![^\W_])", re.IGNORECASE)
    beside = (images.with_stem(word.sub(key, images.stem)) for key in (*LABEL_KEYS, "Y"))
    return [path for path in beside if path != images and path.is_file()]


def list_arrays(path: Path, opened: LastOpened) -> Listing:
    opener = partial(_open_arrays, path)
    arrays = opened.get(opener).by_name
    stacks = _image_arrays(arrays)

    def read(name: str, row: int | None, two_levels: bool) -> NDArray[Any]:
        held = opened.get(opener)
        image = stacks[name].upright(held.by_name[name][:] if row is None else held.row(name, row))
        # Bytes of 0 and 1, as in dSprites, need a range like deep pixels.
        return image.astype(np.uint16) if two_levels else image

    listing = Listing()
    for name, axes in stacks.items():
        array, folder = arrays[name], name if len(stacks) > 1 else ""
        check_size(*axes.size)
        if not axes.stacked:
            size = array.shape[0] * _row_bytes(array)
            listing.files.append(File(folder, size, "", partial(read, name, None, False), True))
            continue
        check_rows(len(listing.files) + array.shape[0])
        two_levels = array.dtype == np.uint8 and read(name, 0, False).max() == 1
        keys = [f"{folder}/{row}".lstrip("/") for row in range(array.shape[0])]
        listing.files += [
            File(key, _row_bytes(array), "", partial(read, name, row, two_levels), True)
            for row, key in enumerate(keys)
        ]
        for column, values in _columns(name, arrays).items():
            for key, value in zip(keys, values, strict=True):
                listing.note_down(key, {column: value})
    return listing


def _image_arrays(arrays: dict[str, Any]) -> dict[str, Axes]:
    """Those named as images usually are, or else all that have the shape of images."""
    shaped = {}
    for name, array in arrays.items():
        axes = axes_of(array.shape, array.dtype.kind == "f")
        is_table = len(array.shape) == 2 and len(arrays) > 1
        only_labels = _is_label(name) and set(_words(name)) <= {*LABEL_KEYS, *_SPLITS}
        if is_table or only_labels or array.dtype.kind not in "buif":
            continue
        if axes and min(axes.size) >= _SMALLEST_SIDE:
            shaped[name] = axes
    if not shaped:
        held = ", ".join(f"{name} of shape {array.shape}" for name, array in arrays.items())
        raise Unreadable(
            f"it holds {held or 'no array':.200}, and images are numbers of shape N x H x W x 3, "
            f"N x 3 x H x W or N x H x W, at least {_SMALLEST_SIDE} pixels a side"
        )
    named = {name: axes for name, axes in shaped.items() if set(_words(name)) & set(IMAGE_KEYS)}
    return named or shaped


def _columns(images: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """The arrays with a value for each image: `y_train` is the column `label` of `x_train`."""
    count, split = arrays[images].shape[0], _split(images)
    columns: dict[str, Any] = {"split": [split] * count} if split and len(arrays) > 1 else {}
    classes = next((arrays[name][:].tolist() for name in _CLASS_NAMES if name in arrays), None)
    for name, array in arrays.items():
        if array.shape[0] != count or len(array.shape) > 2 or _split(name) not in (split, None):
            continue
        is_code = math.prod(array.shape[1:]) > _MOST_FACTORS and not _is_label(name)
        if array.dtype.names or is_code:
            continue
        values = array[:].reshape(count, -1)
        if values.shape[1] > 1 and _is_label(name) and _is_one_hot(values):
            values = values.argmax(1, keepdims=True)
        title = "_".join(word for word in _words(name) if word not in _SPLITS)
        if values.shape[1] > 1:
            columns |= {f"{title}_{number}": column for number, column in enumerate(values.T)}
        elif _is_label(name) and set(_words(name)) <= {*LABEL_KEYS, *_words(images)}:
            columns[title] = [class_name(value, classes) for value in values[:, 0]]
            columns.setdefault("label", columns[title])
        else:
            columns[title] = values[:, 0]
    return columns


def _is_label(name: str) -> bool:
    return not set(_words(name)).isdisjoint(LABEL_KEYS)


def _is_one_hot(values: NDArray[Any]) -> bool:
    return bool(((values != 0).sum(1) == 1).all() and (values.sum(1) == 1).all())


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _split(name: str) -> str | None:
    return next((_SPLITS[word] for word in _words(name) if word in _SPLITS), None)


def _row_bytes(array: Any) -> int:
    return math.prod(array.shape[1:]) * array.dtype.itemsize
