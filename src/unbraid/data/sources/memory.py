"""Data that a program holds: arrays, tensors, lists and data sets, as a listing of files."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from unbraid.data.imageset import to_bytes
from unbraid.data.sources.arrays import Axes, axes_of
from unbraid.data.sources.files import (
    IMAGE_KEYS,
    Content,
    File,
    InMemory,
    Listing,
    Source,
    check_rows,
    class_name,
    stamp_of,
)
from unbraid.errors import UnbraidError


class Indexed(Protocol):
    """An array, a tensor, a list, or a torch or Hugging Face data set."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...


DataLike: TypeAlias = str | os.PathLike[str] | InMemory | Indexed

FORMS = (
    "Pass a path, a list of paths or PIL images, a uint8 N x H x W x 3 array, "
    "a float N x 3 x H x W tensor in [0, 1], or a torch or Hugging Face Dataset."
)


def as_source(data: DataLike, labels: Any = None, poses: Any = None) -> Source:
    """What `list_files` takes. `labels` and `poses` have one value an image.

    Text in their place names a table or a column, and is left to the data's settings.
    """
    given = {"label": labels, "pose": poses}
    given = {key: values for key, values in given.items() if not _is_path_or_none(values)}
    if isinstance(data, str | os.PathLike | InMemory):
        if given:
            raise UnbraidError(
                f"A sequence of {next(iter(given))}s needs images in an order. Pass a list of "
                f"paths in place of {data}, or name a table."
            )
        return data if isinstance(data, InMemory) else Path(data).expanduser()
    count, item = _items(data)
    columns = {key: _sequence(key, values, count) for key, values in given.items()}
    listing = _list_items(count, item, _class_names(data))
    for key, values in columns.items():
        listing.columns.pop(key, None)
        for file, value in zip(listing.files, values, strict=True):
            listing.note_down(file.name, {key: value})
    return InMemory(f"the {type(data).__name__} of {count:,} images", listing)


def checked_axes(array: NDArray[Any] | Tensor) -> Axes:
    """How an array holds its images. Raises unless it has the shape and the type of images."""
    kind = str(array.dtype).removeprefix("torch.")
    floats = "float" in kind
    axes = axes_of(tuple(array.shape), floats)
    if axes is None or not (floats or kind in ("uint8", "uint16", "bool")):
        raise UnbraidError(f"Cannot use {kind} of shape {tuple(array.shape)} as images. {FORMS}")
    return axes


def check_range(floats: Tensor) -> None:
    low, high = float(floats.min()), float(floats.max())
    if not -0.01 <= low <= high <= 1.01:
        raise UnbraidError(f"The images run from {low:g} to {high:g}. Scale them to [0, 1].")


def as_pixels(image: NDArray[Any] | Tensor, axes: Axes) -> NDArray[Any]:
    """One image of an array, as H x W x C integers."""
    if isinstance(image, Tensor):
        image = image.detach().cpu()
        image = (image.float() if image.is_floating_point() else image).numpy()
    pixels = axes.upright(image)
    if pixels.dtype.kind != "f":
        return pixels
    floats = torch.from_numpy(pixels.astype(np.float32))
    check_range(floats)
    return to_bytes(floats.permute(2, 0, 1)[None])[0].numpy()


def _is_path_or_none(value: Any) -> bool:
    return value is None or isinstance(value, str | os.PathLike)


def _items(data: Any) -> tuple[int, Callable[[int], Any]]:
    """How many items there are, and a function that gives one."""
    if hasattr(data, "iloc") and data.ndim == 1:  # A Series is indexed by name, not by place.
        data = data.tolist()
    if isinstance(data, np.ndarray | Tensor) and data.ndim != 1:
        axes = checked_axes(data)
        if not axes.stacked:
            raise UnbraidError(f"An array of shape {tuple(data.shape)} is one image. {FORMS}")
        return len(data), lambda index: as_pixels(data[index], axes)[None]
    if isinstance(data, Mapping):
        parts = ", ".join(map(str, data))
        raise UnbraidError(f"The data has several parts ({parts:.200}): choose one. {FORMS}")
    indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    if not indexed or isinstance(data, bytes) or hasattr(data, "iloc"):
        raise UnbraidError(f"Cannot use a {type(data).__name__} as images. {FORMS}")
    if not len(data):
        raise UnbraidError(f"The {type(data).__name__} of images is empty. {FORMS}")
    check_rows(len(data))
    if isinstance(data, Sequence | np.ndarray):
        return len(data), data.__getitem__
    if hasattr(data, "cast_column") and data.format["type"] != "custom":
        # Hugging Face's files are left encoded, to be read once and as any other file is.
        for name, feature in data.features.items():
            if type(feature).__name__ == "Image":
                data = data.with_format(None).cast_column(name, type(feature)(decode=False))
    return len(data), partial(_seeded_item, data)


def _seeded_item(data: Indexed, index: int) -> Any:
    """Random transforms then give the same image each time, so that a run can resume."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(index)
        return data[index]


def _class_names(data: Any) -> dict[str, Sequence[str] | None]:
    """For each column, the names of its numbered classes."""
    if isinstance(features := getattr(data, "features", None), Mapping):
        return {name: getattr(feature, "names", None) for name, feature in features.items()}
    while isinstance(data, torch.utils.data.Subset):
        data = data.dataset
    classes = getattr(data, "classes", None)
    renumbered = getattr(data, "target_transform", None) is not None
    return {"label": classes} if isinstance(classes, list | tuple) and not renumbered else {}


def _sequence(what: str, values: Any, count: int) -> list[Any]:
    if hasattr(values, "iloc"):
        values = values.astype(object).where(values.notna(), None).to_numpy()
    if isinstance(values, Mapping | set) or not np.iterable(values):
        raise UnbraidError(
            f"The {what}s are a {type(values).__name__}. Pass a list with one for each image."
        )
    values = values.tolist() if hasattr(values, "tolist") else list(values)
    if len(values) != count:
        raise UnbraidError(
            f"There are {len(values):,} {what}s for {count:,} images. Pass one for each image."
        )
    if what == "label" and not all(map(_is_one_value, values)):
        raise UnbraidError("A label has several values. Pass one name or number for each image.")
    return values


def _is_one_value(value: Any) -> bool:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return len(value) == 1 and _is_one_value(value[0])
    return not isinstance(value, Mapping | Image.Image)


def _list_items(
    count: int, item: Callable[[int], Any], classes: dict[str, Sequence[str] | None]
) -> Listing:
    """Reads each item once, for its stamp and its labels, and keeps no pixels."""

    def content(index: int) -> Any:
        return _content(_parts(item(index))[0], index)

    entries, described = [], []
    for index in range(count):
        image, values = _parts(item(index))
        found = _content(image, index)
        place = str(found) if isinstance(found, Path) else partial(content, index)
        entries.append((*_size_and_stamp(found, index), place))
        described.append({key: class_name(values[key], classes.get(key)) for key in values})
    listing = Listing(chosen=True)
    names = _names([place for *_, place in entries])
    for name, entry, values in zip(names, entries, described, strict=True):
        listing.files.append(File(name, *entry, is_image=True))
        listing.note_down(name, values)
    return listing


def _parts(item: Any) -> tuple[Any, dict[str, Any]]:
    """An item's image, and what else it says."""
    if isinstance(item, tuple | list) and item:
        return item[0], {"label": item[1]} if len(item) > 1 and _is_one_value(item[1]) else {}
    if not isinstance(item, Mapping) or "bytes" in item:
        return item, {}
    keys = [key for key in item if key in IMAGE_KEYS or _is_picture(item[key])]
    if not keys:
        raise UnbraidError(f"The items have no 'image', only {', '.join(map(str, item)):.200}.")
    key = min(keys, key=lambda key: key not in IMAGE_KEYS)
    others = {str(name): item[name] for name in item if name not in keys}
    return item[key], {name: value for name, value in others.items() if _is_one_value(value)}


def _is_picture(value: Any) -> bool:
    encoded = isinstance(value, Mapping) and "bytes" in value
    return encoded or isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1


def _content(image: Any, index: int) -> Content | Path:
    if isinstance(image, Mapping) and "bytes" in image:
        image = image["bytes"] or image.get("path")
    if isinstance(image, str | os.PathLike):
        return Path(image).expanduser().absolute()
    if isinstance(image, bytes | Image.Image):
        return image
    if not isinstance(image, np.ndarray | Tensor):
        raise UnbraidError(f"Item {index} ({type(image).__name__}) is no image. {FORMS}")
    axes = checked_axes(image)
    if axes.stacked and len(image) > 1:
        raise UnbraidError(f"Item {index} has shape {tuple(image.shape)}, not one image's. {FORMS}")
    return as_pixels(image[0] if axes.stacked else image, axes)


def _size_and_stamp(content: Content | Path, index: int) -> tuple[int, str]:
    try:
        if isinstance(content, Path):
            if content.is_dir():
                raise UnbraidError(f"{content} is a folder. Pass it alone, or list its images.")
            status = content.stat()
            return status.st_size, stamp_of(status)
        raw = content if isinstance(content, bytes) else content.tobytes()
    except (OSError, ValueError) as error:
        raise UnbraidError(f"Cannot read item {index} of the images: {error}.") from error
    about: object = None
    if isinstance(content, Image.Image):
        seen = [content.info.get(key) for key in ("exif", "icc_profile", "transparency")]
        about = (content.mode, content.size, content.getpalette(), seen)
    elif isinstance(content, np.ndarray):
        about = (content.dtype.str, content.shape)
    return len(raw), hashlib.sha256(ascii(about).encode() + raw).hexdigest()[:32]


def _names(places: list[Any]) -> list[str]:
    """Paths from the folder that they share, if all are different paths. Else their numbers."""
    if all(isinstance(place, str) for place in places):
        paths = [Path(os.path.normpath(place)) for place in places]
        if len(set(paths)) == len(paths) and len({path.anchor for path in paths}) == 1:
            shared = os.path.commonpath([path.parent for path in paths])
            return [path.relative_to(shared).as_posix() for path in paths]
    return [str(index) for index in range(len(places))]
