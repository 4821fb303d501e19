"""Files that hold many images, each of which is listed as a file named CONTAINER/KEY."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from unbraid.data.decode import IMAGE_SUFFIXES, Unreadable, is_signed
from unbraid.data.sources.archives import TAR_SUFFIXES, list_archive
from unbraid.data.sources.arrays import ARRAY_SUFFIXES, list_arrays
from unbraid.data.sources.clips import list_clip
from unbraid.data.sources.files import Content, LastOpened, Listing, is_clutter
from unbraid.data.sources.parquet import PARQUET_SUFFIXES, list_parquet
from unbraid.data.video import VIDEO_SUFFIXES
from unbraid.errors import UnbraidError

ROW_SUFFIXES = (*PARQUET_SUFFIXES, *ARRAY_SUFFIXES, *VIDEO_SUFFIXES)
CONTAINER_SUFFIXES = (*ROW_SUFFIXES, *TAR_SUFFIXES)

# Beside more pictures than this, or as many as they hold, containers only copy or describe them.
_FEW_PICTURES = 3
_SIDECARS = (".cls", ".json", ".txt")
_LARGEST_SIDECAR = 2**20


def open_containers(listing: Listing, opened: LastOpened) -> Listing:
    """The listing of a folder or a file, with its containers replaced by their images."""
    if not any(file.name.lower().endswith(CONTAINER_SUFFIXES) for file in listing.files):
        return listing
    pictures = (file for file in listing.files if file.name.lower().endswith(IMAGE_SUFFIXES))
    theirs = (file for file in pictures if not is_signed(Path(str(file.place))))
    loose = len(list(islice(theirs, _FEW_PICTURES + 1)))
    if loose > _FEW_PICTURES:
        return listing
    whole = Listing(skipped=list(listing.skipped))
    for file in listing.files:
        name = file.name.lower()
        # A camera's folder has clips among its photos, and they are not what the user means.
        if not name.endswith(CONTAINER_SUFFIXES) or (loose and name.endswith(VIDEO_SUFFIXES)):
            whole.files.append(file)
            continue
        path = Path(str(file.place))
        try:
            with _container_faults(path, of_clip=name.endswith(VIDEO_SUFFIXES)):
                inner = _list_container(path, opened)
        except Unreadable as fault:
            if listing.single:
                raise UnbraidError(f"Cannot use {path}: {fault}.") from None
            whole.skipped.append((file.name, str(fault)))
            continue
        inside = partial(_inside, file.name)
        for each in inner.files:
            place = partial(_read, path, each.place)
            whole.files.append(replace(each, name=inside(each.name), stamp=file.stamp, place=place))
        whole.skipped += [(inside(name), reason) for name, reason in inner.skipped]
        whole.notes += [note for note in inner.notes if note not in whole.notes]
        for column, values in inner.columns.items():
            named = {inside(name): text for name, text in values.items()}
            whole.columns.setdefault(column, {}).update(named)
    held = sum(not isinstance(file.place, str) for file in whole.files)
    return listing if loose and held <= loose else whole


def _inside(container: str, key: str) -> str:
    return f"{container}/{key}" if key else container


def _list_container(path: Path, opened: LastOpened) -> Listing:
    if path.name.lower().endswith(PARQUET_SUFFIXES):
        return list_parquet(path, opened)
    if path.name.lower().endswith(VIDEO_SUFFIXES):
        return list_clip(path, opened)
    if path.name.lower().endswith(ARRAY_SUFFIXES):
        return list_arrays(path, opened)
    listing = list_archive(path, opened)
    listing.files = [file for file in listing.files if not is_clutter(file.name)]
    return read_sidecars(listing)


def _read(path: Path, read: Any) -> Content:
    with _container_faults(path):
        return read()


@contextmanager
def _container_faults(path: Path, of_clip: bool = False) -> Iterator[None]:
    try:
        yield
    except (UnbraidError, MemoryError):
        raise
    except Exception as error:  # Each library has its own exceptions for damaged bytes.
        if of_clip and isinstance(error, Unreadable):  # Like a damaged photo, it is passed over.
            raise
        cause = str(error).partition("\n")[0]
        raise UnbraidError(
            f"Cannot read {path}: it is damaged or incomplete ({cause}). Fetch it again."
        ) from error


def read_sidecars(listing: Listing) -> Listing:
    """Turn WebDataset's KEY.cls, KEY.json and KEY.txt into columns for KEY's image."""
    images = [file.name for file in listing.files if file.name.lower().endswith(IMAGE_SUFFIXES)]
    by_key: dict[str, list[str]] = {}
    for name in images:
        by_key.setdefault(_key(name), []).append(name)
    sidecars = [
        file
        for file in listing.files
        if file.name.endswith(_SIDECARS) and _key(file.name) in by_key
        if file.size <= _LARGEST_SIDECAR
    ]
    # Annotations also lie beside the images of a plain archive, whose folders are its classes.
    in_folders = len({posixpath.dirname(name) for name in images}) > 1
    if 2 * len(sidecars) < len(images) or (
        in_folders and not any(file.name.endswith(".cls") for file in sidecars)
    ):
        return listing
    for file in sidecars:
        values = _sidecar_values(file.name.rpartition(".")[2], file.read())
        for name in by_key[_key(file.name)]:
            listing.note_down(name, values)
    texts = listing.columns.get("txt", {})
    if listing.columns.keys() == {"txt"} and 2 * len(set(texts.values())) <= len(texts):
        listing.columns["label"] = texts  # They repeat, so they are not captions.
    used = {file.name for file in sidecars}
    listing.files = [file for file in listing.files if file.name not in used]
    return listing


def _key(name: str) -> str:
    folder, base = posixpath.split(name)
    return posixpath.join(folder, base.partition(".")[0])


def _sidecar_values(kind: str, content: bytes) -> dict[str, Any]:
    if kind != "json":
        return {kind: content}
    with suppress(ValueError, RecursionError):  # Its image is then named as having no class.
        document = json.loads(content)
        fields = document if isinstance(document, dict) else {"label": document}
        return {key: value for key, value in fields.items() if not isinstance(value, dict | list)}
    return {}
