"""Starting, resuming and extending a run."""

import time
from pathlib import Path

import torch

from unbraid.console import say
from unbraid.data.dataset import Dataset
from unbraid.errors import UnbraidError
from unbraid.evaluation.verdict import verdict
from unbraid.model import Model
from unbraid.nn.pretrained import require_weights
from unbraid.storage import same_shapes
from unbraid.training.config import Request, RunConfig
from unbraid.training.folder import RunFolder
from unbraid.training.loop import run_stages, training_in
from unbraid.training.memory import explained
from unbraid.training.model_run import ModelRun, build, outline
from unbraid.training.options import (
    BUDGET,
    Options,
    as_options,
    differences,
    inherited,
    omissions,
    resolve,
)
from unbraid.training.plan import Planner
from unbraid.training.ranks import Ranks
from unbraid.training.replay import Replay
from unbraid.training.stepper import Executor

_SKIPS_NAMED = 20


def train_run(data: Path, out: Path, given: Options, device: torch.device, extend: bool) -> Model:
    started, folder = time.monotonic(), RunFolder(out)
    ranks, device = Ranks.join(device)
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
    on = Executor(device, request.runtime, ranks)
    _introduce(dataset, request, on)
    require_weights(request.method_settings().pretrained())

    with training_in(folder, stored, on):
        replay = Replay.draw(parent, dataset.train) if parent else None
        if request.start_from and not parent:
            replay = Replay.read(folder.replay)
        images = replay.beside(dataset.train) if replay else dataset.train
        shares = request.method_settings().shares()
        planner = Planner(lambda: build(request, images), shares, images, on, started)
        if stored is None:
            config = planner.new_run(request, given, data, dataset.fingerprint)
        else:
            config = planner.extended(stored, request) if longer else stored
            moved = {"data_path": str(data.resolve()), "data": request.data}
            config = config.model_copy(update=moved | {"runtime": request.runtime})
        with explained():
            state = ModelRun(folder, config, dataset, device, replay, parent)
        shown = dataset.heldout if dataset.heldout and len(dataset.heldout) > 1 else dataset.train
        run_stages(state, on, shown)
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
        or not same_shapes(parent.translator.networks.state_dict(), outline(request).state_dict())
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
        raise folder.holds_another_run(changes)
    return bool(budget)


def _finished_model(folder: RunFolder, config: RunConfig, device: torch.device) -> Model | None:
    try:
        model = Model(folder.model, device)
    except UnbraidError:
        return None  # It will be written again from the checkpoint.
    return model if model.steps == config.total else None


def _introduce(dataset: Dataset, request: Request, on: Executor) -> None:
    for note in dataset.notes:
        say(note)
    for name, reason in dataset.skipped[:_SKIPS_NAMED]:
        say(f"Skipped {name}: {reason}.")
    if len(dataset.skipped) > _SKIPS_NAMED:
        say(f"Skipped {len(dataset.skipped):,} files in all. `unbraid inspect --json` lists them.")
    where = f"{on.ranks.count} ranks ({on.device.type})" if on.ranks.count > 1 else on.device
    say(
        f"Training {request.method} (preset {request.preset}) on {len(dataset.train):,} images at "
        f"{request.framing.size} px, on {where} in {'bf16' if on.bf16 else 'fp32'}."
    )
