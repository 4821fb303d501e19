"""The functions that `import unbraid` offers."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from unbraid.data.sources.memory import DataLike, as_source
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path
from unbraid.hardware import choose_device
from unbraid.methods import MethodName, MethodSettings
from unbraid.model import Model
from unbraid.sizes import SizeLike
from unbraid.training.config import Preset
from unbraid.training.events import Callback

Values = Iterable[Any]
"""One for each image."""


def load(path: AnyPath, device: str = "auto") -> Model:
    """Load a run folder, a model folder, a .zip of either, or hf://USER/NAME[@REVISION]."""
    return Model.load(path, device)


def train(
    data: DataLike,
    out: AnyPath,
    *,
    method: MethodName | MethodSettings | str | None = None,
    labels: AnyPath | Values | None = None,
    poses: AnyPath | Values | None = None,
    preset: Preset | None = None,
    size: SizeLike | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    holdout: float | None = None,
    split_seed: int | None = None,
    config: AnyPath | None = None,
    set: Mapping[str, Any] | Iterable[str] | None = None,
    from_model: AnyPath | None = None,
    extend: bool = False,
    find: bool | None = None,
    callbacks: Sequence[Callback] = (),
) -> Model:
    """Train on `data` in the run folder `out`, or resume the run that is there.

    `data` is a path, or images in memory; with those, `labels` and `poses` can be sequences.
    The options are those of `unbraid train`. `method` can also be a method's settings. `set` is a
    mapping such as `{"content_size": 64}`, or a list of `KEY=VALUE` texts. Each of `callbacks` is
    called with a `TrainingEvent` at every logged step.
    """
    from unbraid.training.options import gather
    from unbraid.training.run import train_run

    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise UnbraidError("`callbacks` must be a list of functions, such as [print].")
    flags = {
        "method": method,
        "labels": labels if isinstance(labels, str | PathLike) else None,
        "poses": poses if isinstance(poses, str | PathLike) else None,
        "preset": preset,
        "size": size,
        "minutes": minutes,
        "steps": steps,
        "seed": seed,
        "holdout": holdout,
        "split_seed": split_seed,
        "from": from_model,
        "find": find,
    }
    options = gather(flags, None if config is None else as_path(config), set or {})
    return train_run(
        as_source(data, labels, poses),
        as_path(out),
        options,
        choose_device(str(device)),
        extend,
        callbacks,
    )
