"""Messages are written with the command's flags. In Python, they name the arguments instead."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_command_started: ContextVar[float | None] = ContextVar("command_started", default=None)

_ARGUMENTS = {"from": "from_model", "in": "data"}
_SWITCHES = {
    **{name: f"{name}=True" for name in ("average", "canonical", "clear", "extend", "force")},
    **{name: f"{name}=True" for name in ("faces", "objects", "public")},
    "categories": "objects=False",
    "json": "to_dict()",
}
_VALUES = {
    "device": "auto|cpu|mps|cuda",
    "labels": r"none|folders:\w+",
    "method": "kin|dismo|lord|overlord",
    "metrics": "quick",
    "poses": r"folders:\w+",
    "preset": "tiny|small|base|paper",
}
_OF_OTHER_PROGRAMS = ("nproc-per-node", "index-url", "force-reinstall")
# Quoted text is the user's own, or a whole command, and stays as it is.
_FLAG = re.compile(
    r"`[^`]*`|(?<!\w)'[^']*'|(?<![^\s(])--(?P<flag>[a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)"
    r"(?P<value> [\w.:=-]*\w)?"
)


@contextmanager
def on_command_line() -> Iterator[None]:
    token = _command_started.set(time.monotonic())
    try:
        yield
    finally:
        _command_started.reset(token)


def command_started() -> float | None:
    """By `time.monotonic`, before PyTorch was imported. None in a call from Python."""
    return _command_started.get()


def for_caller(message: str) -> str:
    return message if command_started() else _FLAG.sub(_as_argument, message)


def _as_argument(match: re.Match[str]) -> str:
    flag, rest = match["flag"], match["value"] or ""
    if flag is None or flag in _OF_OTHER_PROGRAMS:
        return match[0]
    name, value = _ARGUMENTS.get(flag, flag.replace("-", "_")), rest.strip()
    if flag == "set" and "=" in value:
        return f'set=["{value}"]'
    if flag in _VALUES and re.fullmatch(_VALUES[flag], value):
        return f'{name}="{value}"'
    if flag.startswith("no-"):
        return f"{name.removeprefix('no_')}=False{rest}"
    return _SWITCHES.get(flag, f"`{name}`") + rest
