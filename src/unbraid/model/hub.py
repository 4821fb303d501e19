"""Models on the Hugging Face Hub. Its client is imported only once it is needed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from unbraid.console import say
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path
from unbraid.model.layout import CONFIG, FILES, MODEL_FOLDER, WEIGHTS
from unbraid.storage import read_document

_SCHEME = "hf:/"  # What a Path leaves of hf://.
_ADDRESS = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./+-]*))?", re.ASCII)
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


@dataclass(frozen=True)
class Address:
    repository: str
    revision: str | None = None

    @staticmethod
    def of(given: AnyPath) -> "Address":
        """With or without hf://."""
        text = as_path(given).as_posix().removeprefix(_SCHEME)
        match = _ADDRESS.fullmatch(text)
        if match is None or ".." in text:
            raise UnbraidError(
                f"{text!r} is not the name of a model on the Hub. Write USER/NAME, in letters, "
                "digits, '-', '_' and '.'."
            )
        return Address(match[1], match[2])

    def __str__(self) -> str:
        return f"hf://{self.repository}" + (f"@{self.revision}" if self.revision else "")


def is_on_hub(path: AnyPath) -> bool:
    return as_path(path).as_posix().startswith(_SCHEME)


def download(address: Address) -> Path:
    """The model's folder in the client's cache, which also serves when the Hub is out of reach."""
    # The config comes first, so that no other program's weights are fetched.
    folder = _snapshot(address, (CONFIG,))
    if not _is_ours(folder / CONFIG) and not _is_ours(folder / MODEL_FOLDER / CONFIG):
        raise UnbraidError(f"{address} holds no unbraid model. Check the name.")
    return _snapshot(Address(address.repository, revision=folder.name), FILES)


def upload(folder: Path, address: Address, public: bool) -> str:
    """Replace the repository's model in one commit. Returns the address of its page."""
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    api, repository = HfApi(), address.repository
    with _hub_faults(f"Cannot push to {address}"):
        page = api.create_repo(repository, private=not public, exist_ok=True)
        # `private` is ignored for a repository that exists.
        info = api.model_info(repository)
        present = {file.rfilename for file in info.siblings or ()}
        _check_target(address, present, bool(info.private), public)
        ours = [name for name in FILES if (folder / name).is_file()]
        added = [CommitOperationAdd(name, folder / name) for name in ours]
        stale = map(CommitOperationDelete, sorted((present & _paths(FILES)) - set(ours)))
        api.create_commit(repository, [*added, *stale], commit_message="Push an unbraid model")
        if public and info.private:
            say(
                f"{address} was private. It becomes public, with the earlier models in its history."
            )
            api.update_repo_settings(repository, private=False)
    return str(page)


def _check_target(address: Address, present: set[str], is_private: bool, public: bool) -> None:
    if not is_private and not public:
        fault = "is public, so anyone could take the model. Pass --public, or choose another name"
    elif present & {CONFIG, WEIGHTS} and not _is_ours(_snapshot(address, (CONFIG,)) / CONFIG):
        fault = "holds another program's model. Choose another name"
    elif is_private and public and (others := present - {*FILES, ".gitattributes"}):
        fault = (
            f"is private, and --public would also publish its other files, such as "
            f"{min(others)!r}. Make it public in its settings, or choose another name"
        )
    else:
        return
    raise UnbraidError(f"Nothing was uploaded: {address} {fault}.")


def _snapshot(address: Address, names: tuple[str, ...]) -> Path:
    """A folder that is named by its commit."""
    from huggingface_hub import snapshot_download

    wanted = sorted(_paths(names))
    with _hub_faults(f"Cannot download {address}"):
        return Path(
            snapshot_download(address.repository, revision=address.revision, allow_patterns=wanted)
        )


def _paths(names: tuple[str, ...]) -> set[str]:
    """Where a repository may have these files, since someone may have uploaded a whole run."""
    return {*names, *(f"{MODEL_FOLDER}/{name}" for name in names)}


def _is_ours(config: Path) -> bool:
    return config.is_file() and read_document(config).keys() >= {"format_version", "framing"}


@contextmanager
def _hub_faults(what: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except UnbraidError:
        raise
    except Exception as error:  # The client has no one base class for network failures.
        if isinstance(error, errors.GatedRepoError):
            cause = f"it is gated. Ask for access on its page, then {_LOG_IN}"
        elif isinstance(error, errors.RevisionNotFoundError):
            cause = "it has no such branch, tag or commit"
        elif isinstance(error, errors.RepositoryNotFoundError):
            cause = f"it does not exist, or it is private. If you have access, {_LOG_IN}"
        elif isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403):
            cause = f"the Hub refused. With a token that has the right to do this, {_LOG_IN}"
        elif isinstance(error, errors.LocalEntryNotFoundError):
            cause = "the Hub is out of reach, and no whole copy is cached. Check the connection"
        else:
            cause = f"{type(error).__name__}: {' '.join(str(error).split()).rstrip('.')}"
        raise UnbraidError(f"{what}: {cause}.") from error
