"""Setting up an evaluation set, and running groups of metrics on it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch

from unbraid.console import progress_bar
from unbraid.data.sources.memory import DataLike
from unbraid.errors import UnbraidError
from unbraid.evaluation.ground_truth import Source, open_face_models
from unbraid.evaluation.groups import WITH_DETAIL, Group
from unbraid.evaluation.metrics.evaluation_set import DEFAULT_SAMPLES, EvaluationSet, class_names
from unbraid.evaluation.metrics.score import Findings, Score, Unavailable
from unbraid.files import AnyPath
from unbraid.model import Model
from unbraid.model.detail import detailed
from unbraid.model.folder import CONFIG
from unbraid.model.translation import Translator
from unbraid.nn.pretrained import require_weights
from unbraid.storage import read_document

_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 5000


@dataclass(frozen=True)
class Options:
    """Those of `evaluate`."""

    data: DataLike | None = None
    labels: DataLike | None = None
    poses: DataLike | None = None
    train_data: DataLike | None = None
    metrics: Sequence[str] | None = None
    seed: int = 0
    samples: int = DEFAULT_SAMPLES
    objects: bool | None = None
    faces: bool | None = None
    face_models: AnyPath | None = None

    def __post_init__(self) -> None:
        if not _FEWEST_SAMPLES <= self.samples <= _MOST_SAMPLES:
            raise UnbraidError(f"--samples must be from {_FEWEST_SAMPLES} to {_MOST_SAMPLES}.")
        if self.seed < 0:
            raise UnbraidError("--seed must be 0 or more.")

    def inputs(self, models: Sequence[Model]) -> list[object]:
        """All that an evaluation of `models` may read."""
        given = [self.data, self.labels, self.poses, self.train_data, self.face_models]
        for folder in filter(None, (model.run_folder for model in models)):
            with suppress(UnbraidError, KeyError):  # Whoever needs the run's data will say so.
                run = read_document(folder / CONFIG)
                given += [run["data_path"], run["data"]["labels"], run["data"]["poses"]]
        return [*models, *given]

    def evaluation_set(
        self, source: Source, groups: Sequence[Group], device: torch.device
    ) -> EvaluationSet:
        """With the pretrained weights that `groups` need at hand."""
        faces = source.faces or self.face_models is not None if self.faces is None else self.faces
        eval_set = EvaluationSet(
            source.images,
            source.training,
            seed=self.seed,
            samples=self.samples,
            objects=self.objects,
            faces=faces,
            face_models=open_face_models(self.face_models) if faces else None,
            device=device,
        )
        names = [
            name for group in groups if not group.need(eval_set) for name in group.weights(eval_set)
        ]
        try:
            require_weights(names)
        except UnbraidError as error:
            raise UnbraidError(f"{error}\nOr pass --metrics quick, which needs none.") from error
        return eval_set


def measure(
    model: Any, eval_set: EvaluationSet, groups: Sequence[Group], name: str = "model"
) -> Findings:
    """Run the groups that the evaluation set allows, on whatever their metrics take."""
    whole = Findings()
    with progress_bar() as bar:
        task = bar.add_task("", total=len(groups))
        for group in groups:
            bar.update(task, description=f"{name}: {group.name}")
            try:
                if need := group.need(eval_set):
                    raise Unavailable(need)
                found = group.measure(model, eval_set)
                if group.with_detail and isinstance(model, Translator) and model.networks.detail:
                    found.scores |= _with_detail(group.measure(detailed(model), eval_set))
            except Unavailable as missing:
                found = Findings(skipped={group.name: str(missing)})
            whole.scores |= found.scores
            whole.skipped |= found.skipped
            whole.notes += found.notes
            whole.galleries += found.galleries
            bar.advance(task)
    return whole


def _with_detail(found: Findings) -> dict[str, Score]:
    """Without the floors, which are the same again."""
    return {
        WITH_DETAIL + name: replace(score, protocol=f"With the detail stage. {score.protocol}")
        for name, score in found.scores.items()
        if score.beside is None
    }


def require_scores(found: Findings) -> Findings:
    if not found.scores:
        needs = " ".join(f"{name} needs {need}." for name, need in found.skipped.items())
        raise UnbraidError(f"None of the chosen metrics can be measured. {needs}")
    return found


def describe(source: Source, eval_set: EvaluationSet) -> dict[str, Any]:
    """What the scores depend on, besides the model."""
    return {
        "data": source.description,
        "images": len(eval_set.images),
        "size": eval_set.size,
        "classes": len(class_names(eval_set.images)),
        "classes_are_objects": eval_set.objects,
        "seed": eval_set.seed,
        "samples": eval_set.samples,
    }
