"""One self-contained HTML page: tables, loss curves, swap grids and the worst cases."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from unbraid.evaluation.report.tables import Summary
from unbraid.evaluation.scores import Scores
from unbraid.files import atomic_write
from unbraid.pictures.files import png_bytes
from unbraid.version import __version__

_COLUMNS = 3


def write_report(path: Path, summary: Summary, runs: Sequence[tuple[Scores, Path | None]]) -> None:
    """`runs` pairs each model's scores with its run folder, if it has one."""
    pages = Environment(
        loader=PackageLoader("unbraid.evaluation.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    pages.filters["picture"] = lambda image: _address(png_bytes(image))
    page = pages.get_template("page.html").render(
        summary=summary,
        runs=[(scores, _loss_curves(folder)) for scores, folder in runs],
        version=__version__,
    )
    with atomic_write(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")


def _loss_curves(run_folder: Path | None) -> str | None:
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
