"""Scores as tables of text, for the terminal and for the report."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unbraid.evaluation.metrics.score import Score
from unbraid.sizes import size_text

if TYPE_CHECKING:
    from unbraid.evaluation.compare import Comparison, Pooled
    from unbraid.evaluation.scores import Scores

_ARROWS = {"lower": " (lower)", "higher": " (higher)", None: ""}
_MOST_CLASS_ROWS = 28


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    """A first cell that begins with spaces is read beside the row above."""

    def __str__(self) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        return "\n".join(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
            for row in rows
        )


@dataclass(frozen=True)
class Summary:
    """All that is said in words and figures about one evaluation or comparison."""

    heading: str
    notes: list[str]
    tables: list[Table]
    skipped: list[str]
    protocols: dict[str, Score]

    def remarks(self) -> dict[str, list[str]]:
        """The lists that follow the tables, by their titles."""
        protocols = [
            f"{name}: {score.protocol}" + (f" [{score.backbone}]" if score.backbone else "")
            for name, score in self.protocols.items()
            if not score.beside
        ]
        lists = {"Protocols": protocols, "Not measured": self.skipped, "Notes": self.notes}
        return {title: lines for title, lines in lists.items() if lines}

    def __str__(self) -> str:
        lists = [_listed(title, lines) for title, lines in self.remarks().items()]
        return "\n\n".join([printable(self.heading), *map(str, self.tables), *lists])


def summarise(scores: Scores) -> Summary:
    overall = {name: score for name, score in scores.items() if "/" not in name}
    rows = [
        [_label(name, score), _number(score.value), _interval(score), str(score.n)]
        for name, score in overall.items()
    ]
    tables = [Table(["metric (better if)", "value", "95% interval", "n"], rows)]
    by_class: dict[str, dict[str, str]] = {}
    for name in (name for name in scores if "/" in name):
        metric, label = name.split("/", 1)
        by_class.setdefault(label, {})[metric] = _number(scores[name].value)
    if by_class:
        columns = list(dict.fromkeys(metric for row in by_class.values() for metric in row))
        rows = [[label, *(row.get(c, "-") for c in columns)] for label, row in by_class.items()]
        tables.append(Table(["target class", *columns], rows))
    heading = f"{scores.about['model']} ({scores.about['method']}) on {_data(scores)}"
    return Summary(heading, scores.notes, tables, _needs([scores]), overall)


def summarise_comparison(comparison: Comparison) -> Summary:
    runs, pooled = comparison.runs, [entry.pooled() for entry in comparison.entries]
    described = {name: score for run in runs for name, score in run.items()}
    notes = [f"{run.about['model']}: {note}" for run in runs for note in run.notes]
    overall = {name: score for name, score in described.items() if "/" not in name}
    if len(described) - len(overall) > _MOST_CLASS_ROWS:
        described = overall
        notes.append("Each class's own scores are in --json and --csv.")
    rows = [
        [_label(name, score), *(_pooled(entry.get(name)) for entry in pooled)]
        for name, score in described.items()
    ]
    table = Table(["metric (better if)", *(entry.name for entry in comparison.entries)], rows)
    heading = (
        f"On {_data(runs[0])}: a run's value [95% interval], or several seeds' mean +/- deviation"
    )
    return Summary(heading, notes, [table], _needs(runs), overall)


def _data(scores: Scores) -> str:
    about = scores.about
    kind = "objects" if about["classes_are_objects"] else "classes"
    classes = f", {about['classes']} {kind}" if about["classes"] > 1 else ""
    return f"{about['data']} ({size_text(about['size'])} px{classes})"


def _needs(runs: Iterable[Scores]) -> list[str]:
    names: dict[str, dict[str, None]] = {}
    for run in runs:
        for name, need in run.skipped.items():
            names.setdefault(need, {})[name] = None
    return [f"{', '.join(which)}: would need {need}." for need, which in names.items()]


def _label(name: str, score: Score) -> str:
    return f"  {name}" if score.beside else name + _ARROWS[score.better]


def _number(value: float) -> str:
    return f"{value:.{1 if abs(value) >= 100 else 2 if abs(value) >= 10 else 4}f}"


def _interval(score: Score | Pooled) -> str:
    if score.low is None or score.high is None:
        return "none"
    return f"{_number(score.low)} to {_number(score.high)}"


def _pooled(score: Pooled | None) -> str:
    if score is None:
        return "-"
    if score.deviation is not None:
        return f"{_number(score.value)} +/- {_number(score.deviation)}"
    return f"{_number(score.value)} [{_interval(score)}]"


def _listed(title: str, lines: Sequence[str]) -> str:
    wrapped = (
        textwrap.fill(
            printable(line),
            100,
            initial_indent="  ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in lines
    )
    return "\n".join([title, *wrapped])


def printable(text: str) -> str:
    """A name must not move the cursor or colour the terminal."""
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs") else letter
        for letter in text
    )
