"""Several models on the same pairs, with runs that differ only in seed pooled."""

import csv
import json
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from unbraid.data.sources.memory import DataLike
from unbraid.errors import UnbraidError
from unbraid.evaluation.evaluate import evaluate_all
from unbraid.evaluation.groups import MetricName
from unbraid.evaluation.measuring import Options
from unbraid.evaluation.metrics.evaluation_set import DEFAULT_SAMPLES
from unbraid.evaluation.report.result import Result, report_paths
from unbraid.evaluation.report.tables import Summary, summarise_comparison
from unbraid.evaluation.scores import Scores
from unbraid.files import AnyPath, atomic_write, spreadsheet_text
from unbraid.model import Model, as_model
from unbraid.outputs import output_file


@dataclass(frozen=True)
class Pooled:
    """One run's score with its interval, or several runs' mean and sample deviation."""

    value: float
    deviation: float | None
    low: float | None
    high: float | None
    n: int
    runs: int


@dataclass(frozen=True)
class Entry:
    """Runs that differ only in seed."""

    name: str
    models: list[Model]
    runs: list[Scores]

    def pooled(self) -> dict[str, Pooled]:
        pooled = {}
        for name in dict.fromkeys(name for run in self.runs for name in run):
            first, *rest = scores = [run[name] for run in self.runs if name in run]
            values, count = [score.value for score in scores], min(score.n for score in scores)
            if rest:
                mean, deviation = statistics.fmean(values), statistics.stdev(values)
                pooled[name] = Pooled(mean, deviation, None, None, count, len(values))
            else:
                pooled[name] = Pooled(first.value, None, first.low, first.high, count, 1)
        return pooled


@dataclass(frozen=True)
class Comparison(Result):
    entries: list[Entry]
    inputs: Sequence[object] = field(default=(), repr=False)

    def summary(self) -> Summary:
        return summarise_comparison(self)

    @property
    def runs(self) -> list[Scores]:
        return [run for entry in self.entries for run in entry.runs]

    def to_json(self) -> str:
        entries = [
            {
                "name": entry.name,
                "metrics": {name: asdict(score) for name, score in entry.pooled().items()},
                "runs": [run.to_dict() for run in entry.runs],
            }
            for entry in self.entries
        ]
        return json.dumps({"models": entries}, indent=2, allow_nan=False)

    def write_csv(self, path: AnyPath) -> None:
        """One row for each entry and metric."""
        path = output_file(path, (".csv",), self.inputs, force=True, any_name=True)
        described = {name: score for run in self.runs for name, score in run.items()}
        with (
            atomic_write(path) as partial,
            partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(["model", "metric", *Pooled.__annotations__, "backbone", "protocol"])
            for entry in self.entries:
                for name, pooled in entry.pooled().items():
                    names = map(spreadsheet_text, (entry.name, name))
                    how = described[name].backbone, described[name].protocol
                    writer.writerow([*names, *asdict(pooled).values(), *how])


def compare(
    models: Sequence[Model | AnyPath],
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
    csv: AnyPath | None = None,
    force: bool = False,
    find: bool = True,
    device: str = "auto",
) -> Comparison:
    """Evaluate each model on `data`, by default the first one's held-out images.

    The options are those of `evaluate`. `csv` is a file for the table, with a row a score.
    """
    if isinstance(models, str) or not isinstance(models, Sequence) or not models:
        raise UnbraidError("Name the models to compare, in a list.")
    options = Options(
        data, labels, poses, train_data, metrics, seed, samples, objects, faces, face_models
    )
    loaded = [as_model(model, device).finding(find) for model in models]
    _require_one_framing(loaded)
    inputs = options.inputs(loaded)
    reports = report_paths(report, inputs, force)
    table = None if csv is None else output_file(csv, (".csv",), inputs, force, any_name=True)
    if table and table.resolve() in [path.resolve() for path in reports]:
        raise UnbraidError("--report and --csv name the same file. Give each its own.")
    comparison = Comparison(_entries(loaded, evaluate_all(loaded, options)), inputs)
    if table:
        comparison.write_csv(table)
    for path in reports:
        comparison.write(path, force=True)
    return comparison


def _require_one_framing(models: Sequence[Model]) -> None:
    """Their decoders may differ: all get the pixels that the first one's gives."""
    first, *others = (model.framing.model_dump(exclude={"decoder"}) for model in models)
    for model, framing in zip(models[1:], others, strict=True):
        if framing != first:
            raise UnbraidError(
                f"{models[0].name} and {model.name} see images at different sizes or crops, so "
                "their scores cannot be compared. Evaluate them one at a time."
            )


def _entries(loaded: list[Model], results: list[Scores]) -> list[Entry]:
    names = _distinct_names(loaded)
    families: list[list[int]] = []
    for place, model in enumerate(loaded):
        results[place].about["model"] = names[place]
        for family in families:
            if all(differ_only_in_seed(model, loaded[other]) for other in family):
                family.append(place)
                break
        else:
            families.append([place])
    return [
        Entry(
            " + ".join(names[place] for place in family),
            [loaded[place] for place in family],
            [results[place] for place in family],
        )
        for family in families
    ]


def differ_only_in_seed(first: Model, second: Model) -> bool:
    return (
        first.seed != second.seed
        and first.recipe == second.recipe
        and np.array_equal(np.unique(first.training_hashes), np.unique(second.training_hashes))
    )


def _distinct_names(models: Sequence[Model]) -> list[str]:
    uses = Counter(model.name for model in models)
    return [
        model.name if uses[model.name] == 1 else f"{model.name} (#{place})"
        for place, model in enumerate(models, start=1)
    ]
