"""A summary as Markdown or LaTeX, in which users' names stay text."""

import re

from unbraid.evaluation.report.tables import Summary, Table, printable

# An underscore inside a word means nothing, so the metrics' names stay as they are typed.
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|#$~{}]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_LIST = re.compile(r"^(\d*)([-+]|[.)](?= ))(?= |$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After the end of a row, LaTeX would read these as its options.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def markdown(summary: Summary) -> str:
    parts = [f"### {_markdown_text(summary.heading)}", *map(_markdown_table, summary.tables)]
    for title, lines in summary.remarks().items():
        parts += [f"{title}:", "\n".join(f"- {_markdown_text(line)}" for line in lines)]
    return "\n\n".join(parts) + "\n"


def latex(summary: Summary) -> str:
    """Tables to put into a document. They need no package."""
    parts = [_latex_table(table, summary.heading) for table in summary.tables]
    for title, lines in summary.remarks().items():
        parts.append("\n".join([f"% {title}", *(f"%   {_latex_text(line)}" for line in lines)]))
    return "\n\n".join(parts) + "\n"


def _markdown_text(text: str) -> str:
    escaped = _MARKDOWN_SIGNS.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)
    return _MARKDOWN_LIST.sub(r"\1\\\2", escaped)


def _markdown_table(table: Table) -> str:
    header, *rows = ([*map(_markdown_text, row)] for row in (table.header, *table.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", printable(text).strip().translate(_LATEX))


def _latex_row(row: list[str]) -> str:
    indent = r"\quad " if row[0].startswith("  ") else ""
    return indent + " & ".join(map(_latex_text, row)) + r" \\"


def _latex_table(table: Table, caption: str) -> str:
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex_text(caption)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"\hline",
        _latex_row(table.header),
        r"\hline",
        *map(_latex_row, table.rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)
