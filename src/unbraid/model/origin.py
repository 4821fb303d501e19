"""What a user may name as a model: a folder, a .zip, or a repository on the Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path
from unbraid.model.archive import Unpacked, is_zip
from unbraid.model.folder import find_model
from unbraid.model.hub import Address, download, is_on_hub


@dataclass(frozen=True)
class Origin:
    folder: Path
    """The model folder on this machine."""
    title: str | None = None
    """What the user called it, where that was not a folder."""
    name: str | None = None
    """The same in short, for tables."""
    unpacked: Unpacked | None = None

    @staticmethod
    def of(given: AnyPath) -> "Origin":
        path = as_path(given)
        if is_on_hub(path):
            address = Address.of(path)
            return Origin(
                find_model(download(address)), str(address), str(address).removeprefix("hf://")
            )
        if is_zip(path) and path.is_file():
            unpacked = Unpacked(path)
            return Origin(unpacked.folder, str(path), path.stem, unpacked)
        return Origin(find_model(path))

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """A temporary folder or a cache means nothing to the user."""
        try:
            yield
        except UnbraidError as error:
            if self.title is not None:
                error.args = (error.args[0].replace(str(self.folder), self.title),)
            raise


def full_address(given: AnyPath) -> str:
    """One that names the same model from any working directory."""
    return str(Address.of(given) if is_on_hub(given) else as_path(given).resolve())
