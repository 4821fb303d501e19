"""Reading and writing our own files: JSON with a format version, and checksummed tensors."""

import json
import re
import tomllib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from unbraid.errors import UnbraidError
from unbraid.files import atomic_write

FORMAT_VERSION = 4
MOST_BYTES = 64 << 20  # Room for a million class names.
MOST_NESTING = 8


def read_document(path: Path) -> dict[str, Any]:
    """A JSON file or, under any other suffix, a TOML file."""
    text = ""
    try:
        if path.stat().st_size > MOST_BYTES or not path.is_file():
            raise UnbraidError(f"{path} is not a text file of at most {MOST_BYTES >> 20} MB.")
        text = path.read_text(encoding="utf-8-sig")
        document = json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
    except OSError as error:
        raise UnbraidError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UnbraidError(f"{path} is damaged, or not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        raise UnbraidError(
            f"{path} is damaged or mistyped: {error}{_line(text, error)}."
        ) from error
    if not isinstance(document, dict):
        raise UnbraidError(f"{path} is damaged: it holds no table of settings.")
    level: list[Any] = [document]
    for _ in range(MOST_NESTING):
        children = (part.values() if isinstance(part, dict) else part for part in level)
        level = [item for part in children for item in part if isinstance(item, dict | list)]
    if level:
        raise _too_deep(path)
    return document


def _line(text: str, error: ValueError) -> str:
    """The line that a parser names, with what cannot be seen in it spelt out."""
    if named := re.search(r"line (\d+),? column \d+(\)| \(char \d+\))$", str(error)):
        line = text.split("\n")[int(named[1]) - 1]
        return f", in {line[:80]!r}"
    return ""


def _too_deep(path: Path) -> UnbraidError:
    return UnbraidError(f"{path} is nested deeper than the limit of {MOST_NESTING} levels.")


def check_version(document: Mapping[str, Any], path: Path) -> None:
    version = document.get("format_version")
    if not isinstance(version, int) or version < 1:
        raise UnbraidError(f"{path} is damaged, or not from unbraid: it has no format_version.")
    if version > FORMAT_VERSION:
        raise UnbraidError(
            f"{path} has format version {version}, from a newer unbraid; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade unbraid."
        )


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(document, indent=2) + "\n")


def write_tensors(path: Path, tensors: Mapping[str, Tensor], **facts: Any) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {"format_version": FORMAT_VERSION, "crc32": checksum(plain, facts), "facts": facts}
    with atomic_write(path) as partial:
        # One key, since safetensors writes several in a random order.
        partial.write_bytes(save(plain, {"unbraid": json.dumps(header)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors, and the facts that were written with them."""
    try:
        with safe_open(path, framework="pt") as file:
            header = dict(json.loads(file.metadata()["unbraid"]))
            check_version(header, path)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if header["crc32"] == checksum(tensors, header["facts"]):
            return tensors, header["facts"]
        cause = "its checksum does not match"
    except FileNotFoundError:
        raise UnbraidError(f"{path} is missing. Restore it from a copy.") from None
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RecursionError):
        cause = "it is cut short, or not a file that unbraid wrote"
    raise UnbraidError(f"{path} is damaged: {cause}. Restore it from a copy.")


def checksum(tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> int:
    crc = zlib.crc32(json.dumps(facts, sort_keys=True).encode())
    for name in sorted(tensors):
        content = tensors[name].cpu().reshape(-1).view(torch.uint8).numpy()
        crc = zlib.crc32(content.data, zlib.crc32(name.encode(), crc))
    return crc


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def part(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `under`."""
    start = f"{prefix}."
    return {name[len(start) :]: value for name, value in tensors.items() if name.startswith(start)}


def same_shapes(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(
        (first[name].shape, first[name].dtype) == (second[name].shape, second[name].dtype)
        for name in first
    )
