"""Starting, resuming and extending a run."""

import platform
import time
from pathlib import Path

import numpy as np
import torch

from unbraid.console import say
from unbraid.data.dataset import Dataset
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.evaluation.verdict import verdict
from unbraid.hardware import keep_freed_memory, uses_bf16
from unbraid.model import Model
from unbraid.nn.pretrained import require_weights
from unbraid.storage import same_shapes
from unbraid.training.config import Request, RunConfig
from unbraid.training.folder import RunFolder
from unbraid.training.inheritance import Inheritance
from unbraid.training.loop import run_stages
from unbraid.training.memory import OutOfMemory, explained
from unbraid.training.options import (
    BUDGET,
    Options,
    as_options,
    differences,
    inherited,
    omissions,
    resolve,
)
from unbraid.training.plan import plan_round
from unbraid.training.state import RunState, outline
from unbraid.version import __version__

_SKIPS_NAMED = 20


def train_run(data: Path, out: Path, given: Options, device: torch.device, extend: bool) -> Model:
    started, folder = time.monotonic(), RunFolder(out)
    stored = folder.read_config()
    if stored is None and extend:
        raise UnbraidError(f"{out} holds no run to extend. Drop --extend to start one.")
    parent = _parent(folder, given, stored)
    defaults = _defaults(stored, given, extend) if stored else inherited(parent) if parent else {}
    request, dataset = resolve(data, given, device, defaults)
    longer = False
    if stored is not None:
        longer = _check_same_run(folder, stored, request, dataset, given, extend)
        if finished := _finished_model(folder, stored, device):
            if not longer:
                say(f"{out} is already finished. To train it for longer, add --extend.")
                return finished
        elif longer:
            raise UnbraidError(f"{out} is unfinished. Finish it with its own command, then extend.")
    _check_parent(parent, request)
    _introduce(dataset, request, device)
    require_weights(request.method_settings().pretrained())
    keep_freed_memory()

    gpus = [device] if device.type == "cuda" else []
    with folder.locked(stored), torch.random.fork_rng(gpus), torch.enable_grad():
        if gpus and device.index is not None:
            torch.cuda.set_device(device)
        inheritance = Inheritance.draw(parent, dataset.train) if parent else None
        if request.start_from and not parent:
            inheritance = Inheritance.read(folder.inheritance)
        images = inheritance.beside(dataset.train) if inheritance else dataset.train
        if stored is None:
            config = _new_config(request, given, data, dataset, images, device, started)
        else:
            config = _extended(stored, request, images, device, started) if longer else stored
            moved = {"data_path": str(data.resolve()), "data": request.data}
            config = config.model_copy(update=moved | {"runtime": request.runtime})
        state = _open_state(folder, config, dataset, images, inheritance, parent, device)
        shown = dataset.heldout if dataset.heldout and len(dataset.heldout) > 1 else dataset.train
        try:
            run_stages(state, shown)
        except OutOfMemory:
            if state.saved_step == 0:
                folder.discard()
            raise
    model = Model(folder.model, device)
    say(
        f"Saved {folder.model}. On {'held-out' if shown is dataset.heldout else 'training'} images:"
    )
    for line in verdict(model, shown):
        say(f"  {line}")
    return model


def _parent(folder: RunFolder, given: Options, stored: RunConfig | None) -> Model | None:
    """The model of --from, which is needed only until the first checkpoint."""
    path = stored.start_from if stored else given.get("start_from")
    return Model.load(path, "cpu") if path and not folder.checkpoint.exists() else None


def _check_parent(parent: Model | None, request: Request) -> None:
    if parent is not None and (
        parent.method != request.method
        or not same_shapes(parent.coder.networks.state_dict(), outline(request).state_dict())
    ):
        raise UnbraidError(
            f"--from names a {parent.method} model of {parent.framing.size} px, and these settings "
            "ask for other networks. Drop those that change the method or a size."
        )


def _defaults(stored: RunConfig, given: Options, extend: bool) -> Options:
    """A run keeps the defaults that it began with, whatever the device or the release."""
    if extend and not any(key in given for key in BUDGET):
        raise UnbraidError(
            f"--extend needs the new length of the whole run, which has {stored.total:,} steps "
            "now. Give a larger --steps or --minutes."
        )
    options = as_options(stored)
    if given.get("method", stored.method) != stored.method:
        return {key: value for key, value in options.items() if not key.startswith("settings.")}
    return options


def _check_same_run(
    folder: RunFolder,
    stored: RunConfig,
    request: Request,
    dataset: Dataset,
    given: Options,
    extend: bool,
) -> bool:
    """Fail unless the request is this run's. Returns whether it asks for a longer one."""
    changes = differences(stored, request, (key for key in given if key not in BUDGET))
    if not extend:
        changes += omissions(stored, given)
    if not changes and dataset.fingerprint != stored.data_fingerprint:
        changes.append(
            f"the data differs from {stored.data_path} as it was then: images or labels were "
            "changed, added or removed"
        )
    budget = differences(stored, request, BUDGET)
    if budget and not extend:
        changes += [*budget[:-1], f"{budget[-1]} (--extend trains a finished run for longer)"]
    if changes:
        raise UnbraidError(
            f"{folder.path} holds a different run, and was left as it is: {'; '.join(changes)}. "
            "Repeat its command to resume it, or choose another --out."
        )
    return bool(budget)


def _finished_model(folder: RunFolder, config: RunConfig, device: torch.device) -> Model | None:
    try:
        model = Model(folder.model, device)
    except UnbraidError:
        return None  # It will be written again from the checkpoint.
    return model if model.steps == config.total else None


def _introduce(dataset: Dataset, request: Request, device: torch.device) -> None:
    for note in dataset.notes:
        say(note)
    for name, reason in dataset.skipped[:_SKIPS_NAMED]:
        say(f"Skipped {name}: {reason}.")
    if len(dataset.skipped) > _SKIPS_NAMED:
        say(f"Skipped {len(dataset.skipped):,} files in all. `unbraid inspect --json` lists them.")
    precision = "bf16" if uses_bf16(device, request.runtime.precision) else "fp32"
    say(
        f"Training {request.method} (preset {request.preset}) on {len(dataset.train):,} images at "
        f"{request.framing.size} px, on {device} in {precision}."
    )


def _announce(steps: dict[str, int], seconds: float | None) -> None:
    stages = ", ".join(f"{name} {count:,}" for name, count in steps.items() if count)
    length = f" That will take about {seconds / 60:,.1f} minutes." if seconds else ""
    say(f"Steps: {stages}.{length}")


def _new_config(
    request: Request,
    given: Options,
    data: Path,
    dataset: Dataset,
    images: ImageSet,
    device: torch.device,
    started: float,
) -> RunConfig:
    steps, seconds = plan_round(request, images, device, started)
    _announce(steps, seconds)
    return RunConfig(
        **dict(request.model_copy(update={"steps": sum(steps.values())})),
        versions={
            "unbraid": __version__,
            "torch": str(torch.__version__),
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
        given=sorted(given),
        data_path=str(data.resolve()),
        data_fingerprint=dataset.fingerprint,
        rounds=[steps],
    )


def _extended(
    stored: RunConfig, request: Request, images: ImageSet, device: torch.device, started: float
) -> RunConfig:
    """One more round of the stages, for the part of the new budget that is not yet spent."""
    if request.steps is not None and request.steps < stored.total:
        spent = f"{stored.total:,} steps"
    elif request.minutes is not None and request.minutes < (stored.minutes or 0):
        spent = f"{stored.minutes:g} minutes"
    else:
        steps, seconds = plan_round(request, images, device, started, stored)
        _announce(steps, seconds)
        total = stored.total + sum(steps.values())
        longer = {"rounds": [*stored.rounds, steps], "steps": total, "minutes": request.minutes}
        return stored.model_copy(update=longer)
    raise UnbraidError(
        f"With --extend, the budget is that of the whole run, which has had {spent} already. "
        "Give a larger one."
    )


def _open_state(
    folder: RunFolder,
    config: RunConfig,
    dataset: Dataset,
    images: ImageSet,
    inheritance: Inheritance | None,
    parent: Model | None,
    device: torch.device,
) -> RunState:
    """The run at its checkpoint, or at step 0 with its first checkpoint written."""
    hashes = torch.tensor(dataset.train.hashes)
    hashes = torch.cat([hashes, inheritance.hashes]) if inheritance else hashes
    with explained():
        state = RunState(folder, config, images, hashes.unique(), device)
    if folder.checkpoint.exists() or folder.model.exists():
        state.restore()
        folder.write_config(config)
        say(f"Resuming at step {state.step:,} of {config.total:,}.")
        if state.step == config.total:
            state.export()
        return state
    folder.write_config(config)
    if parent is not None and inheritance is not None:
        inheritance.write(folder.inheritance)
        state.start_from(parent)
    state.save(None)
    return state
