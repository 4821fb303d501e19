"""Writing files so that a crash or a mistake loses nothing."""

import mimetypes
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from unbraid.errors import UnbraidError

AnyPath: TypeAlias = str | os.PathLike[str]

# Marks a folder that we made. A marked run is never read as data.
OUTPUT_MARKER = ".unbraid"
# Written into every picture of ours, so that one saved among the data is not taken for data.
PNG_SIGNATURE = ("Software", "unbraid")
ALTERED = "Altered or drawn by unbraid"
_LONGEST_STEM = 100  # Bytes. Two of them must fit in a file name.
_RETRY_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8)
# Well known, but not in the table of media types of every Python.
_FILE_SUFFIXES = """
    apng avif dds dng exr hdr heic heif icns j2k jfif jp2 jxl pcx psd qoi raw cr2 nef arw tga webp
    3gp flv m2ts m4v mkv mts ogv vob wmv flac m4a ogg wma
    7z bz2 dmg gz iso jar lz4 rar tbz2 tgz txz whl xz zst
    arrow ckpt db feather h5 hdf5 joblib jsonl lmdb mat ndjson npy npz onnx parquet pb pickle pkl
    pt pth safetensors sqlite tflite tfrecord
    binvox fbx glb gltf obj ply stl
    cfg docx epub ini ipynb log markdown md odp ods odt pptx rst rtf toml xlsx yaml yml
"""


def as_path(path: AnyPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise UnbraidError(f"A {type(path).__name__} is not a path. Give a str or a Path.")
    return Path(path).expanduser()


def as_paths(given: object) -> list[Path] | None:
    """A path or a list of paths as a list. None for anything else."""
    items = given if isinstance(given, list | tuple) else [given]
    paths = [as_path(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths if paths and len(paths) == len(items) else None


@contextmanager
def atomic_write(path: Path, flush: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write to, which replaces `path` once it is whole.

    `flush` waits until it is on disk, so that it also survives a power cut.
    """
    partial = path.with_name(f".partial-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if flush:
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        replace(partial, path)
    except OSError as error:
        raise UnbraidError(
            f"Cannot write {path}: {error.strerror or error}. What was there before is unchanged. "
            "Check the free space and the permissions, then run the command again."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def replace(source: Path, target: Path) -> None:
    """Rename a file or folder. Windows refuses while a viewer or a virus scanner holds either."""
    for pause in (*_RETRY_SECONDS, None):
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if sys.platform != "win32":
                raise
            if pause is None:
                raise UnbraidError(
                    f"Cannot replace {target}: another program has it open, or it is read-only. "
                    "It is unchanged. Close that program, then run the command again."
                ) from error
            time.sleep(pause)


def has_file_suffix(path: Path) -> bool:
    """Whether the name ends as a well-known kind of file does. `run.2` and `run.a` do not."""
    suffix, (common, standard) = path.suffix.lower(), mimetypes.MimeTypes().types_map
    return len(suffix) > 2 and (suffix in common | standard or suffix[1:] in _FILE_SUFFIXES.split())


def require_folder_name(path: Path) -> None:
    """Refuse to make a folder where the user expects a file, as with `--out clip.mp4`."""
    if path.is_dir():
        return
    if path.exists():
        raise UnbraidError(f"{path} is a file. Name a folder.")
    if has_file_suffix(path):
        raise UnbraidError(
            f"This command cannot write a {path.suffix} file. Name a folder, without that ending."
        )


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


def distinct_stems(names: list[str]) -> list[str]:
    """Parts of file names: flat, free of `__`, and different even where case is ignored."""
    stems, used = [], dict[str, int]()
    for name in names:
        stem = name.removesuffix(PurePosixPath(name).suffix)
        stem = re.sub(r'[_/\\:*?"<>|\x00-\x1f]+', "_", stem)
        stem = stem.encode(errors="replace")[-_LONGEST_STEM:].decode(errors="ignore")
        free = stem = stem.strip("_").lstrip("._") or "image"
        while free.casefold() in used:
            used[stem.casefold()] += 1
            free = f"{stem}-{used[stem.casefold()]}"
        used[free.casefold()] = 1
        stems.append(free)
    return stems


def png_names(sources: Sequence[str]) -> list[str]:
    """Each with the ending .png, which follows the old one where two would be the same."""
    safe = [
        PurePosixPath(
            *(part for part in re.split(r"[/\\]", name) if part.strip(".") and ":" not in part[1:2])
        )
        for name in sources
    ]
    uses = Counter(str(path.with_suffix("")).casefold() for path in safe)
    names, taken = [], set[str]()
    for path in safe:
        stem = str(path.with_suffix(""))
        stem = stem if uses[stem.casefold()] == 1 or path.suffix == ".png" else str(path)
        endings = chain([""], (f"-{number}" for number in count(2)))
        names.append(
            next(name for end in endings if (name := f"{stem}{end}.png").casefold() not in taken)
        )
        taken.add(names[-1].casefold())
    return names
