"""One self-contained HTML page: tables, loss curves, swap grids and the worst cases."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from unbraid.evaluation.report.tables import Summary
from unbraid.pictures.files import png_bytes
from unbraid.version import __version__

if TYPE_CHECKING:
    from unbraid.evaluation.scores import Scores

_COLUMNS = 3


def whole_page(summary: Summary, runs: Sequence["Scores"]) -> str:
    curves = [(scores, _loss_curves(scores.run_folder)) for scores in runs]
    return _render("page.html", summary=summary, runs=curves, version=__version__)


def tables(summary: Summary) -> str:
    """A fragment for a notebook."""
    return _render("notebook.html", summary=summary).encode(errors="backslashreplace").decode()


def _render(template: str, **values: object) -> str:
    pages = Environment(
        loader=PackageLoader("unbraid.evaluation.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    pages.filters["picture"] = lambda image: _address(png_bytes(image))
    return pages.get_template(template).render(values)


def _loss_curves(run_folder: Path | None) -> str | None:
    from matplotlib.figure import Figure

    if run_folder is None or not (log := run_folder / "metrics.jsonl").is_file():
        return None
    curves: dict[str, dict[str, list[tuple[int, float]]]] = {}
    for line in log.read_text(encoding="utf-8").splitlines():
        try:
            record = json.loads(line)
        except json.JSONDecodeError:  # A killed run leaves half a line.
            continue
        for name, value in (record["losses"] | record.get("leakage", {})).items():
            stages = curves.setdefault(name, {})
            stages.setdefault(record["stage"], []).append((record["step"], value))
    if not curves:
        return None
    rows = -(-len(curves) // _COLUMNS)
    figure = Figure(figsize=(3.4 * _COLUMNS, 2.3 * rows), layout="constrained")
    order = list(dict.fromkeys(stage for stages in curves.values() for stage in stages))
    for place, (name, stages) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(rows, _COLUMNS, place, xlabel="step")
        axes.set_title(name, parse_math=False)
        for stage, points in stages.items():
            steps, values = zip(*points, strict=True)
            axes.plot(
                steps, values, ".-", markersize=2, color=f"C{order.index(stage)}", label=stage
            )
        axes.legend(fontsize="small")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return _address(buffer.getvalue())


def _address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
