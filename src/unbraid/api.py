"""The functions that `import unbraid` offers."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from unbraid.hardware import choose_device
from unbraid.model import Model

AnyPath = str | PathLike[str]


def load(path: AnyPath, device: str = "auto") -> Model:
    """Load a run folder, or a model folder alone."""
    return Model.load(path, device)


def train(
    data: AnyPath,
    out: AnyPath,
    *,
    method: str | None = None,
    labels: AnyPath | None = None,
    poses: AnyPath | None = None,
    preset: str | None = None,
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
) -> Model:
    """Train on `data` in the run folder `out`, or resume the run that is there.

    The options are those of `unbraid train`. `set` is a mapping such as `{"content_size": 64}`,
    or a list of `KEY=VALUE` texts.
    """
    from unbraid.training.options import gather
    from unbraid.training.run import train_run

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
    given = gather(flags, None if config is None else Path(config), set or {})
    return train_run(
        Path(data).expanduser(), Path(out).expanduser(), given, choose_device(str(device)), extend
    )
