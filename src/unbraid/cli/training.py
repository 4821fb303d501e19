"""The `demo`, `inspect` and `train` commands."""

import json as json_module
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from unbraid.cli import options as o


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to work.")] = Path("unbraid-demo"),
    steps: Annotated[int | None, Option(help="Train this many steps, not by the clock.")] = None,
    device: o.Device = "auto",
) -> None:
    """Train on built-in chairs, and draw a swap grid. Under three minutes, with no download."""
    from unbraid.apps.demo import ANIMATION, demo
    from unbraid.hardware import keep_freed_memory

    keep_freed_memory()
    grid = demo(out, steps=steps, device=device)
    echo(f"Open {grid}: the pose follows the top row, and the chair the left column.")
    echo(f"In {grid.with_name(ANIMATION)}, six chairs follow the first as it turns.")


def inspect(
    data: o.Data,
    labels: o.Labels = None,
    poses: o.Poses = None,
    method: o.Method = None,
    preset: o.Preset = None,
    size: o.Size = None,
    holdout: o.Holdout = None,
    split_seed: o.SplitSeed = None,
    config: o.Config = None,
    assignments: o.Set = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The contact sheet. Default: in the cache.")
    ] = None,
    json: o.Json = False,
    force: o.Force = False,
    find: o.Find = None,
    device: o.Device = "auto",
) -> None:
    """Show what train would learn from, with which settings, and whether it may work."""
    from unbraid import inspect

    found = inspect(
        data,
        method=method,
        labels=labels,
        poses=poses,
        preset=preset,  # type: ignore[arg-type]  # Checked there.
        size=size,
        device=device,
        holdout=holdout,
        split_seed=split_seed,
        config=config,
        set=assignments,
        out=out,
        force=force,
        find=find,
    )
    echo(json_module.dumps(found.to_dict(), indent=2) if json else found)


def train(
    data: o.Data,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder.")],
    method: o.Method = None,
    labels: o.Labels = None,
    poses: o.Poses = None,
    preset: o.Preset = None,
    size: o.Size = None,
    minutes: o.Minutes = None,
    steps: o.Steps = None,
    seed: o.Seed = None,
    find: o.Find = None,
    device: o.Device = "auto",
    holdout: o.Holdout = None,
    split_seed: o.SplitSeed = None,
    config: o.Config = None,
    assignments: o.Set = None,
    from_model: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Fine-tune this model.")
    ] = None,
    extend: Annotated[
        bool, Option("--extend", help="Train a finished run on, to a larger --steps or --minutes.")
    ] = False,
) -> None:
    """Train a model. The same command resumes an unfinished run."""
    from unbraid import api
    from unbraid.console import console
    from unbraid.hardware import keep_freed_memory

    keep_freed_memory()
    api.train(
        data,
        out,
        method=method,
        labels=labels,
        poses=poses,
        preset=preset,  # type: ignore[arg-type]  # Checked there.
        size=size,
        minutes=minutes,
        steps=steps,
        seed=seed,
        device=device,
        holdout=holdout,
        split_seed=split_seed,
        config=config,
        set=assignments,
        from_model=from_model,
        extend=extend,
        find=find,
    )
    if not console.quiet:  # Of several ranks, one speaks.
        echo(out / "model")
