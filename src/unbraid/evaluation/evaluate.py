"""Running the chosen metrics on one model, or on several with the same pairs."""

from collections.abc import Sequence
from typing import Any

from unbraid.codes import Autoencoder
from unbraid.console import progress_bar
from unbraid.data.pictures import swap_grid
from unbraid.errors import UnbraidError
from unbraid.evaluation.ground_truth import (
    PathLike,
    count_trained_on,
    open_face_models,
    open_source,
)
from unbraid.evaluation.groups import Group, choose_groups
from unbraid.evaluation.scores import Scores
from unbraid.metrics.score import Findings, Gallery, Unavailable
from unbraid.metrics.testbed import DEFAULT_SAMPLES, Testbed, class_names
from unbraid.model import Model, as_model
from unbraid.nn.pretrained import require_weights

_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 5000


def evaluate(
    model: Model | PathLike,
    data: PathLike | None = None,
    *,
    labels: str | None = None,
    poses: str | None = None,
    train_data: PathLike | None = None,
    metrics: Sequence[str] | None = None,
    seed: int = 0,
    samples: int = DEFAULT_SAMPLES,
    objects: bool | None = None,
    faces: bool | None = None,
    face_models: PathLike | None = None,
    device: str = "auto",
) -> Scores:
    """Score a model on `data`, by default the images that its run held out.

    Every metric that the ground truth allows is run, unless `metrics` names some. The options are
    those of `unbraid evaluate`; see docs/evaluation.md.
    """
    return evaluate_all(
        [as_model(model, device)],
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
    )[0]


def evaluate_all(
    models: Sequence[Model],
    data: PathLike | None = None,
    *,
    labels: str | None = None,
    poses: str | None = None,
    train_data: PathLike | None = None,
    metrics: Sequence[str] | None = None,
    seed: int = 0,
    samples: int = DEFAULT_SAMPLES,
    objects: bool | None = None,
    faces: bool | None = None,
    face_models: PathLike | None = None,
) -> list[Scores]:
    """Score each model on one testbed, which the first one's run and framing decide."""
    groups = choose_groups(metrics)
    if not _FEWEST_SAMPLES <= samples <= _MOST_SAMPLES:
        raise UnbraidError(f"--samples must be from {_FEWEST_SAMPLES} to {_MOST_SAMPLES}.")
    if seed < 0:
        raise UnbraidError("--seed must be 0 or more.")
    source = open_source(models[0], data, labels, poses, train_data)
    if faces is None:
        faces = source.faces or face_models is not None
    bed = Testbed(
        source.images,
        source.training,
        seed=seed,
        samples=samples,
        objects=objects,
        faces=faces,
        face_models=open_face_models(face_models) if faces else None,
        device=models[0].device,
    )
    _require_weights(groups, bed)

    results = []
    for model in models:
        found = measure(model, bed, groups, model.name)
        if not found.scores:
            needs = " ".join(f"{name} needs {need}." for name, need in found.skipped.items())
            raise UnbraidError(f"None of the chosen metrics can be measured. {needs}")
        trained_on = count_trained_on(model, bed.images)
        about: dict[str, Any] = {
            "model": model.name,
            "method": model.method,
            "data": source.description,
            "images": len(bed.images),
            "training_images_evaluated": trained_on,
            "size": bed.size,
            "classes": len(class_names(bed.images)),
            "classes_are_objects": bed.objects,
            "seed": seed,
            "samples": samples,
        }
        notes = _overlap(model, bed, trained_on) + source.notes + found.notes
        galleries = [_swap_grid(model, bed), *found.galleries]
        results.append(Scores(found.scores, about, notes, found.skipped, galleries))
    return results


def measure(
    model: Autoencoder, bed: Testbed, groups: Sequence[Group], name: str = "model"
) -> Findings:
    """Run the groups that the testbed allows, on anything that encodes and decodes."""
    whole = Findings()
    with progress_bar() as bar:
        task = bar.add_task("", total=len(groups))
        for group in groups:
            bar.update(task, description=f"{name}: {group.name}")
            try:
                if need := group.need(bed):
                    raise Unavailable(need)
                found = group.measure(model, bed)
            except Unavailable as missing:
                found = Findings(skipped={group.name: str(missing)})
            whole.scores |= found.scores
            whole.skipped |= found.skipped
            whole.notes += found.notes
            whole.galleries += found.galleries
            bar.advance(task)
    return whole


def _require_weights(groups: Sequence[Group], bed: Testbed) -> None:
    names = [name for group in groups if not group.need(bed) for name in group.weights(bed)]
    try:
        require_weights(names)
    except UnbraidError as error:
        raise UnbraidError(f"{error}\nOr pass --metrics quick, which needs none.") from error


def _overlap(model: Model, bed: Testbed, trained_on: int) -> list[str]:
    if trained_on:
        return [
            f"The model was trained on {trained_on} of these {len(bed.images)} images, so the "
            "scores flatter it. For a fair test, train with --holdout or name other images."
        ]
    if bed.objects and bed.training:
        names = class_names(bed.images)
        # Equal folder names in two data sets prove nothing, so this is only a caution.
        if shared := names & class_names(bed.training):
            return [
                f"{len(shared)} of these {len(names)} objects have the name of a training class. "
                "The papers measure transfer on objects that were never trained on."
            ]
    return []


def _swap_grid(model: Autoencoder, bed: Testbed) -> Gallery:
    content, style = (bed.pool.images(rows) for rows in bed.pairs("grid", 8))
    grid = swap_grid(model, content, style[:6])
    return Gallery(
        "Swaps", ("Content along the top, style down the left.",), [""], grid[None, None]
    )
