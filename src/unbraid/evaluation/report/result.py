"""The forms in which scores and comparisons can be shown and written."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.errors import UnbraidError
from unbraid.evaluation.report import markup, page
from unbraid.evaluation.report.tables import Summary
from unbraid.files import AnyPath, as_paths, atomic_write
from unbraid.outputs import output_file

if TYPE_CHECKING:
    from unbraid.evaluation.scores import Scores

_SUFFIXES = (".html", ".htm", ".md", ".tex")


class Result(ABC):
    inputs: Sequence[object]
    """What was read, and so is never overwritten."""

    @property
    @abstractmethod
    def runs(self) -> list["Scores"]: ...

    @abstractmethod
    def summary(self) -> Summary:
        """Prints as the command's tables."""

    def to_markdown(self) -> str:
        return markup.markdown(self.summary())

    def to_latex(self) -> str:
        return markup.latex(self.summary())

    def _repr_html_(self) -> str:
        return page.tables(self.summary())

    def write(self, path: AnyPath, *, force: bool = False) -> None:
        """A .html page with pictures and loss curves, or the tables as .md or .tex."""
        (file,) = report_paths(path, self.inputs, force)
        as_text = {".md": self.to_markdown, ".tex": self.to_latex}.get(file.suffix.lower())
        text = as_text() if as_text else page.whole_page(self.summary(), self.runs)
        with atomic_write(file) as partial:
            partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def report_paths(
    report: AnyPath | Sequence[AnyPath] | None, inputs: Sequence[object], force: bool
) -> list[Path]:
    """The reports' files, checked before anything is measured."""
    paths = as_paths(report) if report else []
    if paths is None:
        raise UnbraidError("--report takes a path, or a list of paths.")
    return [output_file(path, _SUFFIXES, inputs, force, any_name=True) for path in paths]
