"""The `evaluate` and `compare` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import unbraid
from unbraid.cli.options import Device, Force, Json, Labels, ModelPath, NoFind, Poses

_DATA_HELP = "Images to evaluate on. Default: those that the run held out."
TrainData = Annotated[
    Path | None,
    Option(metavar="DATA", help="Training images, for floors and FID. Default: the run's own."),
]
Metrics = Annotated[
    list[str] | None,
    Option(
        metavar="NAMES",
        help="Comma-separated: quick (all that need no download), reconstruction, swaps, mirror, "
        "transfer, probes, translation, faces, or a metric's name. Default: all.",
    ),
]
Seed = Annotated[int, Option(help="Decides the pairs and the splits.")]
Samples = Annotated[int, Option(help="Images for each metric: more is slower and more exact.")]
Objects = Annotated[
    bool | None,
    Option(
        "--objects/--categories",
        help="Whether a class is one object or person, or a kind. Default: judged from the data.",
        show_default=False,
    ),
]
Faces = Annotated[
    bool | None,
    Option(
        "--faces/--no-faces",
        help="Whether the images are of human faces. Default: only in a known layout of faces.",
        show_default=False,
    ),
]
FaceModels = Annotated[
    Path | None,
    Option(metavar="DIR", help="The folder of dlib's models. Default: $UNBRAID_FACE_MODELS."),
]
Report = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Also write a .html page, or .md or .tex tables. Repeatable."),
]


def evaluate(
    model: ModelPath,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help=_DATA_HELP)] = None,
    labels: Labels = None,
    poses: Poses = None,
    train_data: TrainData = None,
    metrics: Metrics = None,
    seed: Seed = 0,
    samples: Samples = 256,
    objects: Objects = None,
    faces: Faces = None,
    face_models: FaceModels = None,
    json: Json = False,
    report: Report = None,
    force: Force = False,
    no_find: NoFind = False,
    device: Device = "auto",
) -> None:
    """Score a model by every metric that the data allows.

    MODEL can also be a folder of any program's translations of DATA, with a pairs.csv.
    """
    scores = unbraid.evaluate(
        model,
        data,
        labels=labels,
        poses=poses,
        train_data=train_data,
        metrics=metrics,
        seed=seed,
        samples=samples,
        objects=objects,
        faces=faces,
        face_models=face_models,
        report=report,
        force=force,
        device=device,
        find=not no_find,
    )
    echo(scores.to_json() if json else scores.summary())


def compare(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Folders, .zip or hf://.")],
    data: Annotated[Path | None, Option("--data", metavar="DATA", help=_DATA_HELP)] = None,
    labels: Labels = None,
    poses: Poses = None,
    train_data: TrainData = None,
    metrics: Metrics = None,
    seed: Seed = 0,
    samples: Samples = 256,
    objects: Objects = None,
    faces: Faces = None,
    face_models: FaceModels = None,
    json: Json = False,
    report: Report = None,
    csv: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the table.")] = None,
    force: Force = False,
    no_find: NoFind = False,
    device: Device = "auto",
) -> None:
    """Score several models on the same pairs, pooling runs that differ only in seed."""
    comparison = unbraid.compare(
        models,
        data,
        labels=labels,
        poses=poses,
        train_data=train_data,
        metrics=metrics,
        seed=seed,
        samples=samples,
        objects=objects,
        faces=faces,
        face_models=face_models,
        report=report,
        csv=csv,
        force=force,
        device=device,
        find=not no_find,
    )
    echo(comparison.to_json() if json else comparison.summary())
