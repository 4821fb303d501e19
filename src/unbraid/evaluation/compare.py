"""Several models on the same pairs, with runs that differ only in seed pooled."""

import csv
import json
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.errors import UnbraidError
from unbraid.evaluation.evaluate import evaluate_all
from unbraid.evaluation.ground_truth import PathLike
from unbraid.evaluation.measuring import Options
from unbraid.evaluation.scores import Scores
from unbraid.files import atomic_write, spreadsheet_text
from unbraid.model import Model, as_model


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
class Comparison:
    entries: list[Entry]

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

    def write_csv(self, path: PathLike) -> None:
        """One row for each entry and metric."""
        described = {name: score for run in self.runs for name, score in run.items()}
        with (
            atomic_write(Path(path)) as partial,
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
    models: Sequence[Model | PathLike],
    data: PathLike | None = None,
    *,
    device: str = "auto",
    **options: Any,
) -> Comparison:
    """Evaluate each model on `data`, by default the first one's held-out images.

    `options` are those of `evaluate`.
    """
    if isinstance(models, str) or not models:
        raise UnbraidError("Name the models to compare, in a list.")
    loaded = [as_model(model, device) for model in models]
    for model in loaded[1:]:
        if model.framing != loaded[0].framing:
            raise UnbraidError(
                f"{loaded[0].name} and {model.name} see images at different sizes or crops, so "
                "their scores cannot be compared. Evaluate them one at a time."
            )
    results = evaluate_all(loaded, Options(data, **options))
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
    return Comparison(
        [
            Entry(
                " + ".join(names[place] for place in family),
                [loaded[place] for place in family],
                [results[place] for place in family],
            )
            for family in families
        ]
    )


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
