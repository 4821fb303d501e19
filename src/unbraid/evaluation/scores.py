"""The result of evaluating one model."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from unbraid.evaluation.metrics.score import Gallery, Score
from unbraid.evaluation.report.result import Result
from unbraid.evaluation.report.tables import Summary, summarise
from unbraid.version import __version__


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Mapping[str, Score], Result):
    """Metric names to scores. A class's own score is named like `fid/cat`."""

    _scores: dict[str, Score]
    about: dict[str, Any]
    """The model, the data and the options that the scores depend on."""
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """What each metric that was not measured would need."""
    galleries: list[Gallery] = field(default_factory=list)
    run_folder: Path | None = None
    inputs: Sequence[object] = ()

    @property
    def runs(self) -> list["Scores"]:
        return [self]

    def summary(self) -> Summary:
        return summarise(self)

    def __getitem__(self, name: str) -> Score:
        if name not in self._scores and name in self.skipped:
            raise KeyError(f"{name} was not measured. It needs {self.skipped[name]}.")
        return self._scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={score.value:.4g}" for name, score in self.items())
        return f"Scores({values})"

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": __version__,
            **self.about,
            "metrics": {name: asdict(score) for name, score in self.items()},
            "notes": self.notes,
            "skipped": self.skipped,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)
