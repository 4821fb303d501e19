"""Starting, resuming and extending a method's run, and judging what comes of it."""

from collections.abc import Sequence
from pathlib import Path

import torch

from unbraid.console import say
from unbraid.data.dataset import Dataset
from unbraid.data.imageset import ImageSet
from unbraid.data.sources.files import InMemory, Source
from unbraid.errors import UnbraidError
from unbraid.evaluation.verdict import data_cautions, default_method, is_worse, judge
from unbraid.model import Model
from unbraid.model.folder import CONFIG, VERDICT, write_verdict
from unbraid.nn.pretrained import are_at_hand, require_weights
from unbraid.sizes import size_text
from unbraid.storage import read_document, same_shapes, write_json
from unbraid.training import extension
from unbraid.training.alignment import Aligner
from unbraid.training.config import Request
from unbraid.training.events import Callback
from unbraid.training.folder import RunFolder
from unbraid.training.launch import Launch
from unbraid.training.loop import run_stages
from unbraid.training.memory import explained
from unbraid.training.model_run import ModelRun, build, outline
from unbraid.training.options import BUDGET, Options, parent_options, resolve
from unbraid.training.plan import Planner
from unbraid.training.replay import Replay
from unbraid.training.stepper import Executor

_SKIPS_NAMED = 20
_PRECISIONS = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}
_FIRST_FORMAT_JUDGED = 4


def train_run(
    data: Source,
    out: Path,
    options: Options,
    device: torch.device,
    extend: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Model:
    launch = Launch(out, options, device)
    if extend:
        _check_extend(launch)
    parent = _parent(launch)
    defaults = launch.stored_options() or (parent_options(parent) if parent else {})
    aligner = Aligner(launch.device, launch.folder if launch.stored else None, parent)
    request, dataset = resolve(data, options, launch.device, defaults, aligner)
    launch.check_same_run(request, dataset.fingerprint, extend)
    _check_parent(parent, request)

    finished = _finished_model(launch)
    if finished is not None and _lacks_verdict(launch.folder):
        with launch.holding(request):
            if launch.ranks.leads:
                _judge(launch.folder, finished, dataset)
    if _has_steps_to_take(launch, request, finished):
        if "method" not in defaults | options and (other := _without_download(request, dataset)):
            request, dataset = resolve(data, options, launch.device, {"method": other}, aligner)
        require_weights(request.method_settings().pretrained())
        _train(launch, request, data, dataset, aligner, parent, finished, callbacks)
    model = Model(launch.folder.model, launch.device)
    if isinstance(data, InMemory):
        model.training_data = dataset
    return model


def _has_steps_to_take(launch: Launch, request: Request, finished: Model | None) -> bool:
    """If not, it says why."""
    folder, stored = launch.folder, launch.stored
    if stored is None or (finished is None and stored.has_had(request)):
        return True
    if finished is None:
        raise UnbraidError(
            f"{folder.path} is unfinished. Finish it with its own command, then extend."
        )
    if stored.has_had(request):
        advice = "To train it for longer, add --extend."
        if pending := RunFolder(folder.extension).read_config():
            advice = extension.how_to_go_on(folder, pending)
        say(f"{folder.path} is already finished. {advice}")
        return False
    if kept := extension.rejected_extension(folder, stored, request):
        say(f"This extension has been tried, and was worse. It is in {kept}.")
    return kept is None


def _without_download(request: Request, dataset: Dataset) -> str | None:
    """The method to fall back on, if the default one's pretrained weights cannot be had."""
    other = default_method(dataset.train, offline=True)
    if other == request.method or are_at_hand(request.method_settings().pretrained()):
        return None
    say(f"Training {other}, since the pretrained weights of {request.method} cannot be had.")
    return other


def _train(
    launch: Launch,
    request: Request,
    data: Source,
    dataset: Dataset,
    aligner: Aligner,
    parent: Model | None,
    finished: Model | None,
    callbacks: Sequence[Callback],
) -> None:
    """With `finished`, the run's present model, this trains an extension."""
    run, stored, leads = launch.folder, launch.stored, launch.ranks.leads
    pending = extension.unfinished_extension(run, request) if finished else None
    with launch.holding(request) as on:
        _introduce(dataset, request, on)
        replay = Replay.draw(parent, dataset.train) if parent else None
        if request.start_from and not parent:
            replay = Replay.read(run.replay)
        images = replay.beside(dataset.train) if replay else dataset.train
        shares, replayed = request.method_settings().shares(), len(images) - len(dataset.train)
        planner = Planner(
            lambda: build(request, images), shares, images, on, launch.started, replayed
        )
        if stored and finished:
            folder = RunFolder(run.extension)
            config = (pending or planner.extended(stored, request)).moved(data, request)
            if leads and not pending:
                extension.begin_extension(run, config)
            say(f"Extending in {folder.path}; deleting that folder drops the extension.")
        else:
            folder, config = run, launch.config(planner, request, data, dataset.fingerprint)
        plan = planner.ready(config)
        with explained():
            state = ModelRun(folder, config, dataset, on.device, aligner, replay, parent)
        unseen = _unseen(dataset)
        run_stages(state, plan, unseen if unseen and len(unseen) > 1 else dataset.train, callbacks)
        if not leads:
            return
        model = Model(folder.model, on.device)
        if finished is None:
            say(f"Saved {folder.model}.")
        _judge(folder, model, dataset)
        if finished is not None:
            _keep_the_better(run, model, finished, dataset)


def _unseen(dataset: Dataset) -> ImageSet | None:
    return dataset.heldout or dataset.aside


def _judge(folder: RunFolder, model: Model, dataset: Dataset) -> None:
    verdict = judge(model.translator, _unseen(dataset), dataset.train)
    write_verdict(folder.model, model.config, verdict.to_dict(), verdict.lines())
    write_json(folder.verdict, verdict.to_dict())
    for line in verdict.lines():
        say(line)


def _lacks_verdict(folder: RunFolder) -> bool:
    """Whether a finished run was killed before it was judged."""
    version = read_document(folder.model / CONFIG)["format_version"]
    judged = folder.verdict.exists() and (folder.model / VERDICT).exists()
    return version >= _FIRST_FORMAT_JUDGED and not judged


def _keep_the_better(run: RunFolder, new: Model, old: Model, dataset: Dataset) -> None:
    if harm := is_worse(new.translator, old.translator, _unseen(dataset), dataset.train):
        kept = extension.reject_extension(run, new.steps)
        say(f"The extension made the model worse. {harm}")
        say(f"{run.model} stays as it was, at {old.steps:,} steps. The extension is in {kept}.")
    else:
        kept = extension.accept_extension(run, old.steps)
        say(f"Saved {run.model}, at {new.steps:,} steps. The earlier model is in {kept}.")


def _check_extend(launch: Launch) -> None:
    if launch.stored is None:
        raise UnbraidError(
            f"{launch.folder.path} holds no run to extend. Drop --extend to start one."
        )
    if not launch.options.keys() & BUDGET:
        raise UnbraidError(
            f"--extend needs the new length of the whole run, which has {launch.stored.total:,} "
            "steps now. Give a larger --steps or --minutes."
        )


def _parent(launch: Launch) -> Model | None:
    """The model of --from, which is needed only until the first checkpoint."""
    path = launch.stored.start_from if launch.stored else launch.options.get("start_from")
    begun = launch.folder.checkpoint.exists() or launch.folder.model.exists()
    return Model.load(path, "cpu") if path and not begun else None


def _check_parent(parent: Model | None, request: Request) -> None:
    if parent is not None and (
        parent.method != request.method
        or not same_shapes(parent.translator.networks.state_dict(), outline(request).state_dict())
    ):
        raise UnbraidError(
            f"--from names a {parent.method} model of {size_text(parent.framing.size)} px, and "
            "these settings ask for other networks. Drop those that change the method or a size."
        )


def _finished_model(launch: Launch) -> Model | None:
    if launch.stored is None:
        return None
    try:
        model = Model(launch.folder.model, launch.device)
    except UnbraidError:
        return None  # It will be written again from the checkpoint.
    return model if model.steps == launch.stored.total else None


def _introduce(dataset: Dataset, request: Request, on: Executor) -> None:
    for note in (*dataset.notes, *data_cautions(dataset)):
        say(note)
    for name, reason in dataset.skipped[:_SKIPS_NAMED]:
        say(f"Skipped {name}: {reason}.")
    if len(dataset.skipped) > _SKIPS_NAMED:
        say(f"Skipped {len(dataset.skipped):,} files in all. `unbraid inspect --json` lists them.")
    where = f"{on.ranks.count} ranks ({on.device.type})" if on.ranks.count > 1 else on.device
    say(
        f"Training {request.method} (preset {request.preset}) on {len(dataset.train):,} images at "
        f"{size_text(request.framing.size)} px, on {where} in {_PRECISIONS[on.dtype]}."
    )
