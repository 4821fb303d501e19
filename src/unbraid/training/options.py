"""From flags, --set and --config to a resolved request, and the data that it names."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from unbraid.data.dataset import Dataset, DataSettings
from unbraid.data.framing import Framing
from unbraid.data.sources.files import Source
from unbraid.errors import UnbraidError, nearest_names
from unbraid.evaluation.verdict import default_method
from unbraid.hardware import matrix_rate, training_type
from unbraid.methods import METHODS, method_named, method_of
from unbraid.methods.adversary import outlines_recur
from unbraid.migrations import current_config
from unbraid.model import Model
from unbraid.model.origin import full_address
from unbraid.settings import flatten, nest, validate
from unbraid.storage import check_version, read_document
from unbraid.training.alignment import Aligner
from unbraid.training.config import OF_A_REPEAT, Preset, Request, RunConfig, Runtime

Options = dict[str, Any]
"""Dotted keys of `Request`."""

BUDGET = ("minutes", "steps")
_ROUNDS = ("round_steps", "eased_rounds", "pacing")
_SHAPE = {"framing.size", "framing.fit"}
_SIZES = {"tiny": 32, "small": 64, "base": 128}
_BUDGETS = {"tiny": {"steps": 40}, "small": {"minutes": 10}, "base": {"minutes": 60}, "paper": {}}
_FLAGS = {
    "size": "framing.size",
    "labels": "data.labels",
    "poses": "data.poses",
    "holdout": "data.holdout",
    "split_seed": "data.split_seed",
    "split-seed": "data.split_seed",
    "from": "start_from",
}
_FEWEST_IMAGES, _ASIDE = 2, 32
_BASE_STEP, _SHARE_OF_MATRIX_RATE, _FEWEST_BASE_STEPS = 1.75e12, 0.3, 25_000  # The first in FLOP.


def gather(
    flags: Mapping[str, Any], config: Path | None, assignments: Mapping[str, Any] | Iterable[str]
) -> Options:
    """What the user gave. Flags override --set, which overrides --config."""
    options: Options = {}
    for source in (_read_config(config) if config else {}, _parse(assignments), _spread(flags)):
        layer = {_full_key(key): value for key, value in flatten(source).items()}
        layer = {key: value for key, value in layer.items() if value is not None}
        if all(key in layer for key in BUDGET):
            raise UnbraidError("Give either --minutes or --steps, not both.")
        if "copied" in options:
            options["copied"] = [key for key in options["copied"] if key not in layer]
        options = overlay(options, layer)
    for key in ("data.labels", "data.poses"):
        if key in options:
            options[key] = _absolute_table(str(options[key]))
    if "start_from" in options:
        options["start_from"] = full_address(str(options["start_from"]))
    return options


def as_options(request: Request) -> Options:
    """The options that ask for `request` again."""
    options = flatten(request.model_dump(mode="json", include=set(Request.model_fields)))
    del options["steps" if request.minutes else "minutes"]
    return {key: value for key, value in options.items() if value is not None}


def parent_options(parent: Model) -> Options:
    """What fine-tuning takes from the model that it starts from."""
    config = parent.config.model_dump(include={"method", "preset", "framing", "settings"})
    options = {key: value for key, value in flatten(config).items() if value is not None}
    for key in ("detail.parts", "start"):  # These depend on what this machine can download.
        options.pop(f"settings.{key}", None)
    return options


def resolve(
    data: Source,
    options: Options,
    device: torch.device,
    defaults: Options | None = None,
    aligner: Aligner | None = None,
) -> tuple[Request, Dataset]:
    """Fill in what was not given, from `defaults` and then by the device and the data."""
    own, defaults = options, {"data.aside": _ASIDE} | (defaults or {})
    options = overlay(defaults, own)
    preset = options["preset"] = options.get("preset") or _default_preset(device, options)
    if preset not in get_args(Preset):
        raise UnbraidError(f"There is no preset '{preset}'. Choose from: {', '.join(_BUDGETS)}.")
    _check_names(
        options, [method_named(options["method"]).name] if "method" in options else METHODS
    )
    if not any(key in options for key in BUDGET):
        options |= _BUDGETS[preset]

    request = _complete({"method": "dismo"} | options, checked="method" in options)
    aligner, keeps_shape = aligner or Aligner(device), not options.keys() & _SHAPE
    dataset = aligner.open(data, request, keeps_shape)
    if "method" not in options:
        options["method"] = _default_method(dataset, options)
        _check_names(options, [options["method"]])
        request = _complete(options, checked=True)
    dataset = _trainable(data, dataset, request)
    settings = request.method_settings().for_labels(dataset.train.labels)
    settings = settings.for_features(aligner.has_features)
    settings = settings.for_outlines(outlines_recur(dataset.train))
    chosen = {key: own[key] for key in own if key not in request.copied}
    usual = _preset_options(request.method, preset) | defaults
    settings.refuse_unused(method_part(chosen), method_part(usual))
    resolved = {
        "find": aligner.locator is not None,
        "align": aligner.aligned,
        "framing": dataset.framing,
        "settings": settings.model_dump(mode="json"),
    }
    return request.model_copy(update=resolved), dataset


def differences(stored: RunConfig, request: Request, keys: Iterable[str]) -> list[str]:
    """How `request` departs from a run in those of `keys` that decide its result."""
    then, now = as_options(stored), as_options(request)
    if "steps" in now:
        then["steps"] = stored.total
        then.pop("minutes", None)
    # Label tables may move: the data's fingerprint covers what they say.
    free = ("runtime.", "data.labels", "data.poses", *OF_A_REPEAT)
    return [
        f"{key.removeprefix('settings.')} was {then.get(key, 'not set')}, "
        f"and is now {now.get(key, 'not set')}"
        for key in sorted(set(keys))
        if then.get(key) != now.get(key) and not key.startswith(free)
    ]


def omissions(stored: RunConfig, options: Options) -> list[str]:
    """The options that began a run and are now left out. Such a command asks for another run."""
    then, covered = as_options(stored), {*options, *(BUDGET if options.keys() & BUDGET else ())}
    return [
        f"{key.removeprefix('settings.')} was {then.get(key, 'given')}, and is now not given"
        for key in stored.given
        if key not in covered and not key.startswith("runtime.")
    ]


def overlay(lower: Options, upper: Options) -> Options:
    if any(key in upper for key in BUDGET):
        lower = {key: value for key, value in lower.items() if key not in BUDGET + _ROUNDS}
    return lower | upper


def _spread(flags: Mapping[str, Any]) -> Mapping[str, Any]:
    """A method's settings object stands for its name and its changes."""
    if isinstance(flags.get("method"), str | None):
        return flags
    name, changes = method_of(flags["method"])
    return {**flags, "method": name, "settings": changes}


def _read_config(path: Path) -> dict[str, Any]:
    document = read_document(path.expanduser())
    if "format_version" not in document:
        return document
    check_version(document, path)
    document = current_config(document)
    asked = {key: value for key, value in document.items() if key in Request.model_fields}
    asked["copied"] = list(flatten({"settings": asked.get("settings", {})}))
    if "rounds" in document:
        run = validate(RunConfig, document, f"{path} is damaged")
        totals = [sum(steps.values()) for steps in run.rounds]
        asked |= {"data": run.data.model_dump(mode="json"), "round_steps": totals}
        asked |= {"eased_rounds": run.eased_rounds}
    return asked | {"minutes": None}  # A run is repeated by its steps.


def _parse(assignments: Mapping[str, Any] | Iterable[str]) -> Mapping[str, Any]:
    if isinstance(assignments, Mapping):
        return assignments
    parsed = {}
    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        key, equals, text = (piece.strip() for piece in assignment.partition("="))
        if not equals or not key:
            raise UnbraidError(f"--set {assignment}: write KEY=VALUE, such as content_size=64.")
        try:
            parsed[key] = tomllib.loads(f"value = {text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            parsed[key] = text
    return parsed


def _full_key(key: str) -> str:
    key = _FLAGS.get(key, key)
    return key if key.split(".")[0] in Request.model_fields else f"settings.{key}"


def _absolute_table(text: str) -> str:
    """So that the run finds its table again from another working directory."""
    for name, rest in ((text, ""), (text.rpartition(":")[0], text[text.rfind(":") :])):
        if name and Path(name).expanduser().is_file():
            return f"{Path(name).expanduser().resolve()}{rest}"
    return text


def _known_keys(methods: Iterable[str]) -> set[str]:
    groups = {"framing": Framing(), "data": DataSettings(), "runtime": Runtime()}
    known = {*Request.model_fields.keys() - {*groups, "settings"}}
    known |= {*flatten({name: group.model_dump() for name, group in groups.items()})}
    known |= {"framing.window.source", "framing.window.side"}
    for name in methods:
        known |= {*flatten(METHODS[name].settings_type().model_dump(), "settings.")}
    return known


def _check_names(options: Options, methods: Iterable[str]) -> None:
    known = _known_keys(methods)
    for key in sorted(options.keys() - known):
        name, offered = key.removeprefix("settings."), sorted(known - set(OF_A_REPEAT))
        nearest = nearest_names(name, [other.removeprefix("settings.") for other in offered], 3)
        owner = f" for {options['method']}" if "method" in options else ""
        raise UnbraidError(f"There is no setting '{name}'{owner}. The nearest are {nearest}.")


def _preset_options(method: str, preset: str) -> Options:
    kind = method_named(method)
    settings = flatten(kind.settings_type().model_dump()) | dict(kind.presets[preset])
    return flatten(settings, "settings.") | {"framing.size": _SIZES.get(preset, kind.paper_size)}


def method_part(options: Options) -> dict[str, Any]:
    prefix = "settings."
    return {key.removeprefix(prefix): options[key] for key in options if key.startswith(prefix)}


def _default_preset(device: torch.device, options: Options) -> str:
    """`base` only where it would take as many steps as `small` does on a CPU by default."""
    if device.type != "cuda":
        return "small"
    minutes = options.get("minutes", _BUDGETS["base"]["minutes"])
    if "steps" in options or not isinstance(minutes, int | float):
        return "base"
    rate = _SHARE_OF_MATRIX_RATE * matrix_rate(device, training_type(device, "auto"))
    steps = 60 * minutes * rate / _BASE_STEP
    return "base" if steps >= _FEWEST_BASE_STEPS else "small"


def _complete(options: Options, checked: bool) -> Request:
    options = _preset_options(options["method"], options["preset"]) | options
    request = validate(Request, {"data": {}, "runtime": {}} | nest(options), "Bad setting")
    if checked:
        request.method_settings()
    return request


def _default_method(dataset: Dataset, options: Options) -> str:
    """The one that suits the data, unless the settings given are its runner-up's alone."""
    names = [default_method(dataset.train), default_method(dataset.train, offline=True)]
    return next((name for name in names if options.keys() <= _known_keys([name])), names[0])


def _trainable(data: Source, dataset: Dataset, request: Request) -> Dataset:
    """Check that the method can learn from the data, and number the trained classes from 0."""
    train = dataset.train
    if len(train) < _FEWEST_IMAGES:
        raise UnbraidError(
            f"There are {len(train)} images to train on in {data}. At least {_FEWEST_IMAGES} are "
            "needed, and a few hundred for a useful model."
        )
    if train.labels is not None:
        present, labels = np.unique(train.labels, return_inverse=True)
        classes = tuple(train.classes[number] for number in present)
        train = replace(train, classes=classes, labels=labels)
    elif method_named(request.method).needs_labels:
        name = _only_class(data, train.names[0])
        if name is None or request.start_from is None or request.data.labels == "none":
            remedy = "Put the images in one folder a class, or name a table with --labels"
            if not isinstance(data, Path):
                remedy = "Pass one for each image as --labels"
            raise UnbraidError(
                f"{request.method} needs class labels, and {data} gives none. {remedy}, or use "
                "--method kin."
            )
        train = replace(train, classes=(name,), labels=np.zeros(len(train), np.int64))
    return replace(dataset, train=train)


def _only_class(data: Source, image: str) -> str | None:
    """Fine-tuning can add a single class, named by its folder or by its images' one label."""
    if isinstance(data, Path):
        return (data.resolve() / image).parent.name
    return data.listing.columns.get("label", {}).get(image)
