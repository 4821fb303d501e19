"""--extend trains a copy of a finished run, which takes the run's place only if it is no worse."""

import shutil
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from unbraid.errors import UnbraidError
from unbraid.files import OUTPUT_MARKER, atomic_write, replace
from unbraid.storage import read_tensors
from unbraid.training.config import Request, RunConfig
from unbraid.training.folder import RunFolder


def unfinished_extension(run: RunFolder, request: Request) -> RunConfig | None:
    """The extension that `request` resumes, if one is under way."""
    config = RunFolder(run.extension).read_config()
    if config is not None and not config.has_budget(request):
        raise UnbraidError(f"Nothing was changed. {how_to_go_on(run, config)}")
    return config


def how_to_go_on(run: RunFolder, extension: RunConfig) -> str:
    length = f"{extension.minutes:g} minutes" if extension.minutes else f"{extension.total} steps"
    return (
        f"An extension to {length} is unfinished. Resume it with --extend and that length, or "
        f"drop it by deleting {run.extension}."
    )


def rejected_extension(run: RunFolder, stored: RunConfig, request: Request) -> Path | None:
    """Where the extension that `request` asks for is kept, if it has already lost."""
    for path in sorted(run.path.glob("rejected-*")):
        config = RunFolder(path).read_config()
        if config and config.rounds[:-1] == stored.rounds and config.has_budget(request):
            return path
    return None


def begin_extension(run: RunFolder, config: RunConfig) -> None:
    read_tensors(run.checkpoint)  # A damaged one is named where the user knows it.
    partial = RunFolder(run.path / ".partial-extension")
    shutil.rmtree(partial.path, ignore_errors=True)
    _copy(run, [run.checkpoint, run.metrics, run.replay, run.subject], partial.path)
    partial.write_config(config)
    replace(partial.path, run.extension)


def reject_extension(run: RunFolder, steps: int) -> Path:
    """Returns where the extension is kept."""
    endings = chain([""], (f"-{number}" for number in count(2)))
    names = (run.path / f"rejected-{steps}{ending}" for ending in endings)
    kept = next(path for path in names if not path.exists())
    replace(run.extension, kept)
    return kept


def accept_extension(run: RunFolder, earlier_steps: int) -> Path:
    """Returns where the earlier run is kept."""
    name = f"replaced-{earlier_steps}"
    files = [run.config, run.checkpoint, run.metrics, run.replay, run.subject, run.verdict]
    files += run.model.iterdir()
    _copy(run, files, run.extension / name)
    replace(run.extension, run.accepted)  # From here on, the next command completes a killed one.
    complete_acceptance(run)
    return run.path / name


def complete_acceptance(run: RunFolder) -> None:
    """File by file, so that the run's model can be loaded at every moment."""
    files = [path for path in run.accepted.rglob("*") if path.is_file()]
    # The earlier run is in its place before anything of it is replaced.
    for file in sorted(files, key=lambda path: (not _is_of_earlier_run(path, run), path)):
        target = run.path / file.relative_to(run.accepted)
        target.parent.mkdir(parents=True, exist_ok=True)
        replace(file, target)
    shutil.rmtree(run.accepted)


def _is_of_earlier_run(file: Path, run: RunFolder) -> bool:
    return file.relative_to(run.accepted).parts[0].startswith("replaced-")


def _copy(run: RunFolder, files: Iterable[Path], folder: Path) -> None:
    for file in filter(Path.is_file, [run.path / OUTPUT_MARKER, *files]):
        with atomic_write(folder / file.relative_to(run.path)) as partial:
            shutil.copyfile(file, partial)
