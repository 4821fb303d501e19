"""Running the chosen metrics on one model, or on several with the same pairs."""

from collections.abc import Sequence
from dataclasses import replace

from unbraid.data.labels.pairs import find_pairs
from unbraid.data.sources.memory import DataLike
from unbraid.evaluation.external import score_translations
from unbraid.evaluation.ground_truth import count_trained_on, open_source
from unbraid.evaluation.groups import MetricName, choose_groups
from unbraid.evaluation.measuring import Options, describe, measure, require_scores
from unbraid.evaluation.metrics.evaluation_set import DEFAULT_SAMPLES, EvaluationSet, class_names
from unbraid.evaluation.metrics.score import Gallery
from unbraid.evaluation.precision import full_float32
from unbraid.evaluation.report.result import report_paths
from unbraid.evaluation.scores import Scores
from unbraid.files import AnyPath, as_path
from unbraid.model import Model, as_model
from unbraid.pictures.sheets import swap_grid


def evaluate(
    model: Model | AnyPath,
    data: DataLike | None = None,
    *,
    labels: DataLike | None = None,
    poses: DataLike | None = None,
    train_data: DataLike | None = None,
    metrics: Sequence[MetricName | str] | None = None,
    seed: int = 0,
    samples: int = DEFAULT_SAMPLES,
    objects: bool | None = None,
    faces: bool | None = None,
    face_models: AnyPath | None = None,
    report: AnyPath | Sequence[AnyPath] | None = None,
    force: bool = False,
    find: bool = True,
    device: str = "auto",
) -> Scores:
    """Score a model on `data`, by default the images that its run held out.

    Every metric that the ground truth allows is run, unless `metrics` names some. The options are
    those of `unbraid evaluate`; see docs/evaluation.md. In place of a model, it takes any
    program's translations of `data`: a table like `translate`'s pairs.csv, or its folder.
    `report` is a .html, .md or .tex file to write, or several.
    """
    options = Options(
        data, labels, poses, train_data, metrics, seed, samples, objects, faces, face_models
    )
    table = None if isinstance(model, Model) else find_pairs(as_path(model))
    models = [] if table else [as_model(model, device).finding(find)]
    inputs = [*options.inputs(models), table, table and table.parent]
    reports = report_paths(report, inputs, force)
    if table:
        scores = score_translations(table, options, device)
    else:
        (scores,) = evaluate_all(models, options)
    scores = replace(scores, inputs=inputs)
    for path in reports:
        scores.write(path, force=True)
    return scores


@full_float32()
def evaluate_all(models: Sequence[Model], options: Options) -> list[Scores]:
    """Score each model on one evaluation set, which the first one's run and framing decide."""
    groups = choose_groups(options.metrics)
    source = open_source(models[0], options.data, options.labels, options.poses, options.train_data)
    eval_set = options.evaluation_set(source, groups, models[0].device)

    results, inputs = [], options.inputs(models)
    for model in models:
        found = require_scores(measure(model.translator, eval_set, groups, model.name))
        trained_on = count_trained_on(model, eval_set.images)
        about = {"model": model.name, "method": model.method, **describe(source, eval_set)}
        about["training_images_evaluated"] = trained_on
        notes = _overlap(model, eval_set, trained_on) + source.notes + found.notes
        galleries = [_swap_grid(model, eval_set), *found.galleries]
        results.append(
            Scores(found.scores, about, notes, found.skipped, galleries, model.run_folder, inputs)
        )
    return results


def _overlap(model: Model, eval_set: EvaluationSet, trained_on: int) -> list[str]:
    if trained_on:
        return [
            f"The model was trained on {trained_on} of these {len(eval_set.images)} images, so the "
            "scores flatter it. For a fair test, train with --holdout or name other images."
        ]
    if eval_set.objects and eval_set.training:
        names = class_names(eval_set.images)
        # Equal folder names in two data sets prove nothing, so this is only a caution.
        if shared := names & class_names(eval_set.training):
            return [
                f"{len(shared)} of these {len(names)} objects have the name of a training class. "
                "The papers measure transfer on objects that were never trained on."
            ]
    return []


def _swap_grid(model: Model, eval_set: EvaluationSet) -> Gallery:
    content, style = (eval_set.pool.images(rows) for rows in eval_set.pairs("grid", 8))
    grid = swap_grid(model.translator, content, style[:6])
    return Gallery(
        "Swaps", ("Content along the top, style down the left.",), [""], grid[None, None]
    )
