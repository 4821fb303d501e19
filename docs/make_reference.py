"""Write docs/reference.md from the code: python docs/make_reference.py"""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

import unbraid
from unbraid.cli import app
from unbraid.data.dataset import DataSettings
from unbraid.data.framing import Framing
from unbraid.methods import METHODS
from unbraid.settings import Settings
from unbraid.shape.pix2vox import Pix2VoxSettings
from unbraid.training.config import Runtime

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Reference

[Commands](#commands), [settings](#settings) and the [Python API](#python). `docs/make_reference.py`
writes this page from the code.
"""


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |\n" for line in lines)


def commands(group: Any, words: str = "unbraid") -> Iterator[str]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{words} {name}")
            continue
        rows = []
        for option in command.params:
            flag = option.opts[0] if option.opts[0].startswith("-") else ""
            shown = "" if option.default is None or option.default is False else str(option.default)
            usage = f"`{f'{flag} {option.metavar or str()}'.strip()}`"
            rows.append([usage, "Required" if option.required else shown, option.help or ""])
        yield f"### {words} {name}\n\n{command.help}\n"
        yield table(["Option", "Default", "Meaning"], rows)


def fields(settings: Settings, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Each setting's name, default and meaning."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if isinstance(value, Settings):
            yield from fields(value, f"{prefix}{name}.")
            continue
        meaning = " ".join((field.description or "").split())
        if get_origin(field.annotation) is Literal:
            meaning += f" One of {', '.join(f'`{x}`' for x in get_args(field.annotation))}."
        yield prefix + name, json.dumps(value).strip('"'), meaning.strip()


def settings_table(columns: dict[str, list[tuple[str, str, str]]]) -> str:
    meanings = {name: meaning for rows in columns.values() for name, _, meaning in rows}
    defaults = [{name: value for name, value, _ in rows} for rows in columns.values()]
    rows = [[f"`{n}`", *(d.get(n, "") for d in defaults), meanings[n]] for n in meanings]
    return table(["Setting", *columns, "Meaning"], rows)


def settings() -> Iterator[str]:
    groups = {"framing.": Framing(), "data.": DataSettings(), "runtime.": Runtime()}
    yield "Give them to `--set` or in a `--config` file: see [Training](training.md#settings).\n"
    yield settings_table({"Default": [r for p, group in groups.items() for r in fields(group, p)]})
    yield "### The methods'\n\nAs in the `small` preset. A method lacks those left empty.\n"
    yield settings_table(
        {name: list(fields(kind.settings_type())) for name, kind in METHODS.items()}
    )
    yield "### Those of `shape train`\n"
    yield settings_table({"Default": list(fields(Pix2VoxSettings()))})


def function(name: str, value: Any) -> str:
    signature = inspect.signature(value)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    call = signature.replace(parameters=bare, return_annotation=signature.empty)
    return f"**`{name}{call}`**\n\n{inspect.getdoc(value)}\n"


def python() -> Iterator[str]:
    for module in (unbraid, unbraid.shape):
        for name in module.__all__:
            if inspect.isfunction(value := getattr(module, name)):
                yield function(f"{module.__name__}.{name}", value)
    yield function("unbraid.Index", unbraid.Index)
    yield function("index.search", unbraid.Index.search)
    for name in ("encode", "decode", "translate", "translate_all", "class_codes", "dataset"):
        yield function(f"model.{name}", getattr(unbraid.Model, name))
    for name in ("repose", "edit", "find", "finding", "fitting", "to", "save"):
        yield function(f"model.{name}", getattr(unbraid.Model, name))
    yield function("codes.to_pandas", unbraid.NamedCodes.to_pandas)
    yield function("scores.write", unbraid.Scores.write)


def reference() -> str:
    parts = [INTRODUCTION, "## Commands\n", *commands(typer.main.get_command(app))]
    return "\n".join([*parts, "## Settings\n", *settings(), "## Python\n", *python()])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
