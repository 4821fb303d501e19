"""Writing a model that is in memory to a folder or a .zip of its own."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unbraid.errors import UnbraidError
from unbraid.files import atomic_write, is_vacant, replace, require_folder_name
from unbraid.methods.base import Method
from unbraid.model.archive import is_zip
from unbraid.model.code_bank import CodeBank
from unbraid.model.folder import ModelConfig, read_model, write_model
from unbraid.model.hub import is_on_hub
from unbraid.model.layout import CARD, CONFIG, VERDICT
from unbraid.model.subject import write_subject
from unbraid.storage import FORMAT_VERSION, checksum
from unbraid.subject.locator import Locator

_CHANGED = "\nThe weights were changed after training. Any verdict here is from before that.\n"


@contextmanager
def folder_for(path: Path) -> Iterator[Path]:
    """The folder to save into: `path` itself, or one that then becomes the .zip `path`."""
    if is_on_hub(path):
        raise UnbraidError("`save` writes to this machine. For the Hub, use `unbraid.push`.")
    if not is_zip(path):
        yield path
        return
    if path.exists():
        raise UnbraidError(f"{path} already exists, and was left as it is. Name a new file.")
    with tempfile.TemporaryDirectory(prefix="unbraid-") as scratch:
        yield Path(scratch)
        with atomic_write(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for file in sorted(Path(scratch).iterdir()):
                archive.write(file, file.name)


def save_model(
    folder: Path,
    config: ModelConfig,
    networks: Method[Any],
    code_bank: CodeBank,
    locator: Locator | None,
    origin: Path,
) -> None:
    """The card and the verdict come from `origin`, the folder that the model was loaded from."""
    require_folder_name(folder)
    if not is_vacant(folder):
        raise UnbraidError(f"{folder} is not empty, and was left as it is. Name a new folder.")
    weights = {
        name: tensor.float() if tensor.is_floating_point() else tensor
        for name, tensor in networks.state_dict().items()
    }
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise UnbraidError("The module's weights are not all finite, so they were not saved.")
    partial = folder / ".partial-model"
    try:
        current = config.model_copy(update={"format_version": FORMAT_VERSION})
        if locator is not None:
            write_subject(partial, locator)
        write_model(partial, current, weights, code_bank)
        saved = _checksum(partial)  # Also shows that the folder loads.
        for name in (CARD, VERDICT):
            if (origin / name).is_file():
                shutil.copyfile(origin / name, partial / name)
        if (origin / CONFIG).is_file() and _checksum(origin) != saved:
            with (partial / CARD).open("a", encoding="utf-8") as card:
                card.write(_CHANGED)
        for file in sorted(partial.iterdir(), key=lambda file: file.name == CONFIG):
            replace(file, folder / file.name)
    except OSError as error:
        raise UnbraidError(
            f"Cannot write {folder}: {error.strerror}. Check the free space and the permissions."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _checksum(folder: Path) -> int:
    return checksum(read_model(folder)[1].state_dict(), {})
