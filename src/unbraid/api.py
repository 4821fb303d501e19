"""The functions that `import unbraid` offers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path
from unbraid.hardware import choose_device
from unbraid.methods import MethodName, MethodSettings
from unbraid.model import Model
from unbraid.training.config import Preset
from unbraid.training.events import Callback


def load(path: AnyPath, device: str = "auto") -> Model:
    """Load a run folder, or a model folder alone."""
    return Model.load(path, device)


def train(
    data: AnyPath,
    out: AnyPath,
    *,
    method: MethodName | MethodSettings | str | None = None,
    labels: AnyPath | None = None,
    poses: AnyPath | None = None,
    preset: Preset | None = None,
    size: int | None = None,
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
    callbacks: Sequence[Callback] = (),
) -> Model:
    """Train on `data` in the run folder `out`, or resume the run that is there.

    The options are those of `unbraid train`. `set` is a mapping such as `{"content_size": 64}`,
    or a list of `KEY=VALUE` texts.
    """
    from unbraid.training.options import gather
    from unbraid.training.run import train_run

    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise UnbraidError("`callbacks` must be a list of functions, such as [print].")
    flags = {
        "method": method,
        "labels": labels,
        "poses": poses,
        "preset": preset,
        "size": size,
        "minutes": minutes,
        "steps": steps,
        "seed": seed,
        "holdout": holdout,
        "split_seed": split_seed,
        "from": from_model,
    }
    options = gather(flags, None if config is None else as_path(config), set or {})
    return train_run(
        as_path(data),
        as_path(out),
        options,
        choose_device(str(device)),
        extend,
        callbacks,
    )
