"""Reconstruct 3D shape from one photo."""

import json as json_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import unbraid
from unbraid.cli import options as o

Run = Annotated[Path, Argument(metavar="RUN", help="The --out of `shape train`.")]
Model = Annotated[
    Path | None, Option("--model", metavar="MODEL", help="A model that generates more views.")
]
Views = Annotated[int, Option(min=1, help="Views to add to the photo.")]


def render(
    voxels: Annotated[
        Path, Argument(metavar="VOXELS", help="A folder or archive of .mat, .binvox or .npy files.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    views: Annotated[int, Option(help="Views around each object.")] = 12,
    elevation: Annotated[float, Option(help="The camera's, in degrees.")] = 20,
    size: Annotated[int, Option(metavar="PIXELS", help="The side of the pictures.")] = 64,
    up: Annotated[str, Option(help="The axis that points up: x, y, z or auto.")] = "auto",
) -> None:
    """Draw views of voxel files, one folder an object."""
    count = unbraid.shape.render(voxels, out, views=views, elevation=elevation, size=size, up=up)
    echo(f"Wrote {views} views of each of {count:,} objects to {out}")


def train(
    renders: Annotated[Path, Argument(metavar="RENDERS", help="The --out of `shape render`.")],
    out: Annotated[Path, Option(metavar="RUN", help="The run folder.")],
    model: Model = None,
    minutes: o.Minutes = None,
    steps: o.Steps = None,
    seed: o.Seed = None,
    size: o.Size = None,
    holdout: o.Holdout = None,
    split_seed: o.SplitSeed = None,
    assignments: o.Set = None,
    device: o.Device = "auto",
) -> None:
    """Train a Pix2Vox network. The same command resumes an unfinished run."""
    from unbraid.hardware import keep_freed_memory

    keep_freed_memory()
    folder = unbraid.shape.train(
        renders,
        out,
        model=model,
        minutes=minutes,
        steps=steps,
        seed=seed,
        size=size,
        holdout=holdout,
        split_seed=split_seed,
        device=device,
        set=assignments,
    )
    echo(folder)


def reconstruct(
    run: Run,
    image: Annotated[Path, Argument(metavar="IMAGE", help="One photo.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")],
    model: Model = None,
    views: Views = 5,
    force: o.Force = False,
    no_find: o.NoFind = False,
    device: o.Device = "auto",
) -> None:
    """Turn one photo into voxels, a mesh (.obj and .glb) and a picture."""
    unbraid.shape.reconstruct(
        run, image, out, model=model, views=views, force=force, device=device, find=not no_find
    )
    echo(f"Wrote {out}")


def evaluate(
    run: Run, model: Model = None, views: Views = 5, json: o.Json = False, device: o.Device = "auto"
) -> None:
    """Score unseen objects' IoU from one view, generated views and true views."""
    scores = unbraid.shape.evaluate(run, model=model, views=views, device=device)
    if json:
        plain = {
            name: {"value": s.value, "low": s.low, "high": s.high} for name, s in scores.items()
        }
        echo(json_module.dumps(plain, indent=2))
        return
    for name, score in scores.items():
        interval = "" if score.low is None else f"  ({score.low:.3f} to {score.high:.3f})"
        echo(f"{name:<22}{score.value:6.3f}{interval}")
