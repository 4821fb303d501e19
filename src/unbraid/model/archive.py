"""A model in a .zip."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Self

from unbraid.data.sources.archives import list_archive
from unbraid.data.sources.files import File, LastOpened
from unbraid.errors import UnbraidError
from unbraid.files import atomic_write
from unbraid.model.layout import CONFIG, FILES, MODEL_FOLDER, WEIGHTS

_Members = dict[PurePosixPath, File]


class Unpacked:
    """An archive's model in a temporary folder, which lasts as long as this object does."""

    def __init__(self, archive: Path) -> None:
        self.archive = archive.resolve()
        self.folder = Path(tempfile.mkdtemp(prefix="unbraid-")).resolve()
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        with _members(archive) as members:
            inside = _only_model(archive, _models_among(members))
            for name in FILES:  # Our names, so the archive has no say in where a file goes.
                if member := members.get(inside / name):
                    with atomic_write(self.folder / name, flush=False) as partial:
                        partial.write_bytes(member.read())

    def __deepcopy__(self, memo: object) -> Self:
        return self  # A copy of a model needs the folder too.


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def zip_holds_model(archive: Path) -> bool:
    if not archive.is_file():
        return False
    with _members(archive) as members:
        return bool(_models_among(members))


@contextmanager
def _members(archive: Path) -> Iterator[_Members]:
    with LastOpened() as opened:
        yield {PurePosixPath(file.name): file for file in list_archive(archive, opened).files}


def _models_among(members: _Members) -> list[PurePosixPath]:
    """Their folders, the outermost first."""
    folders = (path.parent for path in members if path.name == WEIGHTS)
    whole = (folder for folder in folders if folder / CONFIG in members)
    return sorted(whole, key=lambda folder: (len(folder.parts), folder.name != MODEL_FOLDER))


def _only_model(archive: Path, folders: list[PurePosixPath]) -> PurePosixPath:
    """A run also keeps the models from before and after an extension, deeper than its own."""
    if not folders:
        raise UnbraidError(
            f"{archive} holds no model: no folder in it has both {CONFIG} and {WEIGHTS}. "
            "Zip a run's model/ folder."
        )
    first, *others = folders
    run = first.parent if first.name == MODEL_FOLDER else first
    for other in others:
        if not other.is_relative_to(run) or len(other.parts) == len(first.parts):
            raise UnbraidError(
                f"{archive} holds several models, such as {str(first)!r} and {str(other)!r}. "
                "Unpack it, and name one."
            )
    return first
