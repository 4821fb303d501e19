"""Where a command may write. Not even `force` replaces an input, a model or a run's file.

`inputs` is whatever the command reads, as the user gave it: models, paths, FILE:COLUMN texts, and
lists of those. Of data in memory, the files that it is known to come from are protected.
"""

import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from unbraid.data.decode import is_signed
from unbraid.data.sources.discovery import candidates
from unbraid.data.sources.listing import list_files
from unbraid.errors import UnbraidError
from unbraid.files import (
    OUTPUT_MARKER,
    AnyPath,
    as_path,
    atomic_write,
    has_file_suffix,
    is_vacant,
    require_folder_name,
)
from unbraid.model import Model
from unbraid.model.layout import CARD, CONFIG, WEIGHTS

_RUN_SIGNS = (WEIGHTS, "checkpoint.safetensors", "metrics.jsonl", OUTPUT_MARKER)
_RUN_SUFFIXES = (".json", ".jsonl", ".safetensors")
_RUN_SUBFOLDERS = ("previews", "tensorboard")
_NEVER_READ = (".html", ".htm", ".md", ".tex", ".onnx", ".py", ".obj", ".glb")
_OUR_HEADERS = (
    b"output,content,",
    b"model,metric,value,",
    b"file,source,left,",
    b"path,content_0,",
    b"path,class,content_0,",
)

_Identity = tuple[int, int]


def output_file(
    out: AnyPath,
    suffixes: Sequence[str],
    inputs: Iterable[object],
    force: bool,
    *,
    any_name: bool = False,
) -> Path:
    """The path of a file that may be written. `any_name` admits a name that tells no format."""
    path = as_path(out)
    if path.is_dir():
        raise UnbraidError(f"{path} is a folder. Name a file.")
    _protect([path], inputs)
    if path.suffix.lower() not in suffixes and (has_file_suffix(path) or not any_name):
        raise UnbraidError(f"Cannot write {path}. Give it the ending {_one_of(suffixes)}.")
    _require_free([path], force)
    return path


def output_folder(
    out: AnyPath, names: Iterable[str], inputs: Iterable[object], force: bool
) -> Path:
    """The path of a folder into which `names` may be written. It is not made: see `make_folder`."""
    folder = as_path(out)
    require_folder_name(folder)
    if not is_vacant(folder):
        taken = [path for name in names if (path := folder / name).exists()]
        _protect(taken, inputs)
        _require_free(taken, force)
    return folder


def is_folder(out: AnyPath, suffixes: Sequence[str]) -> bool:
    """For a command that writes either a folder or a file with one of `suffixes`."""
    path = as_path(out)
    if path.is_dir() or not (path.exists() or has_file_suffix(path)):
        return True
    if path.suffix.lower() not in suffixes and not path.exists():
        raise UnbraidError(
            f"Cannot write {path}. Name a folder, or a file that ends in {_one_of(suffixes)}."
        )
    return False


def make_folder(folder: Path) -> None:
    """Mark a new folder as an output. One that holds the user's images stays readable as data."""
    if is_vacant(folder):
        with atomic_write(folder / OUTPUT_MARKER) as partial:
            partial.touch()


def _one_of(suffixes: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(suffixes[:-1]), suffixes[-1]]))


def _require_free(paths: Iterable[Path], force: bool) -> None:
    for path in paths:
        if path.is_dir() or (path.exists() and not path.is_file()):
            raise UnbraidError(f"{path} is in the way, and is not a file. Choose another name.")
        if path.exists() and not force:
            raise UnbraidError(f"{path} already exists. Choose another name, or pass --force.")


def _protect(paths: Iterable[Path], inputs: Iterable[object]) -> None:
    """Files are compared by identity, which sees through links and the case of a name."""
    replaced = {identity: path for path in paths if (identity := _identity(path))}
    if not replaced:
        return
    for path in replaced.values():
        if _belongs_to_run(path.absolute()) or _belongs_to_run(path.resolve()):
            raise _refusal(path, "part of a model or a run")
    for file in _files_read(inputs, set(replaced)):
        if (identity := _identity(file)) in replaced:
            link = "" if file.resolve() == replaced[identity].absolute() else f" ({file})"
            raise _refusal(replaced[identity], f"an input of this command{link}")


def _refusal(path: Path, what: str) -> UnbraidError:
    return UnbraidError(f"{path} is {what}, and is never overwritten. Choose another name.")


def _identity(path: AnyPath) -> _Identity | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _belongs_to_run(file: Path) -> bool:
    """A picture or a report that the user keeps in a run's folder is not the run's."""

    def is_run(folder: Path) -> bool:
        return (folder / CONFIG).is_file() and any((folder / sign).exists() for sign in _RUN_SIGNS)

    if file.name == CARD:
        return (file.parent / WEIGHTS).exists()
    if file.name.startswith(".") or file.suffix in _RUN_SUFFIXES:
        return is_run(file.parent)
    return any(folder.name in _RUN_SUBFOLDERS and is_run(folder.parent) for folder in file.parents)


def _files_read(inputs: Iterable[object], suspects: set[_Identity]) -> Iterator[Path]:
    """What `inputs` name, and those of `suspects` that are in the folders which they name."""
    paths = list(dict.fromkeys(_paths(inputs)))
    folders = [path for path in paths if os.path.isdir(path)]  # noqa: PTH112 (never raises)
    absent = [path for path in paths if _identity(path) is None]
    yield from paths
    for folder in folders:
        yield from (folder / path for path in absent)  # A table may be named from inside the data.
        with list_files(folder) as listing:
            pictures = [Path(f.place) for f in candidates(listing) if isinstance(f.place, str)]
            files = [Path(file.place) for file in listing.files if isinstance(file.place, str)]
        found = [file for file in files if _identity(file) in suspects]
        # Pictures of ours are read only where there are no others.
        has_others = bool(found) and not all(map(is_signed, pictures))
        yield from (file for file in found if not _is_earlier_output(file, has_others))


def _paths(given: object) -> Iterator[Path]:
    if isinstance(given, Model):
        yield from filter(_belongs_to_run, (given.run_folder or given.folder).rglob("*"))
        if given.origin.unpacked:
            yield given.origin.unpacked.archive
    elif isinstance(given, str | os.PathLike):
        for text in {os.fspath(given), os.fspath(given).rpartition(":")[0]} - {""}:
            yield Path(os.path.expanduser(text))  # noqa: PTH111 (never raises)
    elif isinstance(given, list | tuple):
        for item in given:
            yield from _paths(item)
    elif (isinstance(given, np.ndarray) and given.dtype.kind in "OU") or hasattr(given, "iloc"):
        yield from _paths(np.asarray(given).tolist())
    elif given is not None:  # A PIL image, a memory map, torchvision's ImageFolder, a Subset.
        yield from _paths([getattr(given, key, None) for key in ("filename", "root", "dataset")])


def _is_earlier_output(file: Path, beside_other_pictures: bool) -> bool:
    """Whether a file among the data is not read as data, so that `force` may replace it."""
    suffix = file.suffix.lower()
    with suppress(OSError, zipfile.BadZipFile):
        if suffix == ".csv":
            with file.open("rb") as table:
                return table.read(32).startswith(_OUR_HEADERS)
        if suffix == ".npz":
            with zipfile.ZipFile(file) as archive:
                return {"paths.npy", "content.npy"} <= set(archive.namelist())
    return suffix in _NEVER_READ or (beside_other_pictures and is_signed(file))
