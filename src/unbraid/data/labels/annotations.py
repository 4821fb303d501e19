"""Labels or poses by file, from a table, a container's column or the file names."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from unbraid.data.labels.delimited import plain_name
from unbraid.data.labels.patterns import is_pattern, read_pattern
from unbraid.data.labels.structure import LABEL_HEADERS, POSE_HEADERS
from unbraid.data.labels.table_files import TableFiles, title_of
from unbraid.data.labels.tables import Table, choose_columns
from unbraid.data.sources.files import LABEL_KEYS, File
from unbraid.data.traits import joined
from unbraid.errors import UnbraidError

Kind = Literal["label", "pose"]

_KEYWORD = re.compile(r"auto|none|folders(:[1-9]\d{0,3})?")
# As Hugging Face, Roboflow and StyleGAN write them.
_OWN_TABLES = ("metadata.csv", "metadata.jsonl", "_classes.csv", "dataset.json")
_YES, _NO = ("1", "1.0", "true", "yes", "y"), ("-1", "-1.0", "0", "0.0", "false", "no", "n")
_FREE_TEXT = re.compile(r"text|txt|caption|prompt|description")
_USUAL_COLUMNS = (*LABEL_HEADERS, *LABEL_KEYS, "finelabel", "clip")


class Annotation(NamedTuple):
    source: str
    """Where the values come from, in words."""
    values: dict[str, str]
    """By image file."""
    notes: tuple[str, ...] = ()
    tentative: bool = False
    """Whether it is only a guess, which classes from the folders go before."""


def annotate(kind: Kind, text: str, tables: TableFiles) -> Annotation | None:
    """What a value of --labels or --poses gives. None leaves it to the layout and the folders."""
    if text == "auto" and tables.reader > 1:
        return _own_labels(tables) if kind == "label" else _own_poses(tables)
    if _KEYWORD.fullmatch(text):
        return None
    usual = POSE_HEADERS if kind == "pose" else LABEL_HEADERS

    def from_tables(files: list[File], wanted: list[str], as_class: bool) -> Annotation:
        return _from_tables(files, tables.read(files, wanted, usual), as_class)

    name, _, columns = text.rpartition(":")
    if files := tables.find(text):
        return _from_tables(files, tables.read(files, [], usual))
    if name and (files := tables.find(name)):
        return _named(kind, columns, partial(from_tables, files))
    if is_pattern(text):
        return Annotation("the file names", read_pattern(text, kind, list(tables.splits)))
    if tables.listing.columns and (text in tables.listing.columns or "." not in text):
        return _named(kind, text, partial(_from_columns, tables))
    if "." not in text and (files := _own_tables(tables)):
        return _named(kind, text, partial(from_tables, files))
    raise UnbraidError(
        f"--{kind}s {text}: no such table, here or inside the data. Give none, folders, "
        "folders:DEPTH (from 1), FILE, FILE:COLUMN, or a pattern of file names such as '{}_#.jpg'."
    )


def as_values(table: Table) -> dict[str, str]:
    return {image: joined(row) for image, row in table.values.items()}


def _listed(columns: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in columns.split(",") if name.strip()))


def _named(kind: Kind, columns: str, read: Callable[[list[str], bool], Annotation]) -> Annotation:
    """A comma parts columns, unless the one column of the labels has it in its name."""
    if kind == "label" and "," in columns:
        with suppress(UnbraidError):
            return read([columns.strip()], False)
    return read(_listed(columns), kind == "label")


def _as_class(columns: Sequence[str], rows: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    """Of several attributes, each value says which it is of, as in `Smiling,not_Male`."""
    if len(columns) == 1:
        return {image: row[0] for image, row in rows.items()}
    words = []
    for column, cells in zip(columns, zip(*rows.values(), strict=True), strict=False):
        values = set(cells)
        if all(value.lower() in _YES + _NO for value in values):
            words.append({v: column if v.lower() in _YES else f"not_{column}" for v in values})
        else:
            words.append({value: f"{column}={value}" for value in values})
    return {
        image: joined([names[cell] for names, cell in zip(words, row, strict=True)])
        for image, row in rows.items()
    }


def _from_tables(files: list[File], table: Table, as_class: bool = False) -> Annotation:
    title = title_of(files[0]) if len(files) == 1 else posixpath.basename(files[0].name)
    several = as_class and len(table.columns) > 1 and not table.one_hot
    values = _as_class(table.columns, table.values) if several else as_values(table)
    if "list_attr_celeba" in title.lower():
        words = {"1": table.columns[0], "-1": f"not_{table.columns[0]}"}
        values = {image: words.get(value, value) for image, value in values.items()}
    column = f"the column '{table.file_column}'" if table.file_column else "the unnamed column"
    notes = [f"In {title}, {column} names the images."]
    if table.orphans:
        notes.append(
            f"Rows of {title} without an image: {len(table.orphans):,}, such as {table.orphans[0]}."
        )
    source = f"{title}:{','.join(table.columns)}"
    return Annotation(f"the columns of {title}" if table.one_hot else source, values, tuple(notes))


def _from_columns(tables: TableFiles, wanted: list[str], as_class: bool = False) -> Annotation:
    header = list(tables.listing.columns)
    chosen = choose_columns(header, list(range(len(header))), wanted, (), "The data")
    columns = [tables.listing.columns[header[column]] for column in chosen]
    rows = {image: tuple(column.get(image, "") for column in columns) for image in tables.splits}
    rows = {image: row for image, row in rows.items() if all(row)}
    names = [header[column] for column in chosen]
    values = _as_class(names, rows) if as_class else {i: joined(row) for i, row in rows.items()}
    return Annotation(f"the column {','.join(names)}", values)


def _own_poses(tables: TableFiles) -> Annotation | None:
    return _from_columns(tables, ["pose"]) if "pose" in tables.listing.columns else None


def _own_tables(tables: TableFiles) -> list[File]:
    return next(filter(None, map(tables.inside, _OWN_TABLES)), [])


def _own_labels(tables: TableFiles) -> Annotation | None:
    """The labels that the data brings along, if any. Captions and the like are none."""
    if columns := [name for name in tables.listing.columns if name not in ("pose", "split")]:
        usual = [name for word in _USUAL_COLUMNS for name in columns if plain_name(name) == word]
        if usual or len(columns) == 1:
            found = _from_columns(tables, (usual or columns)[:1])
            return found if usual else _guessed(found, columns[0])
        return _unused(f"The data has the columns {', '.join(columns)}. --labels can name one.")
    if not (files := _own_tables(tables)):
        return None
    if files[0].name.endswith("dataset.json"):
        return _stylegan_labels(files, tables)
    try:
        table = tables.read(files, [])
    except UnbraidError as error:
        return _unused(f"No classes were taken from the data's own table. {error}")
    found = _from_tables(files, table)
    if 2 * len(table.values) < sum(split == "train" for split in tables.splits.values()):
        return _unused(f"{files[0].name} names few of the images, so it was not used.")
    is_usual = table.one_hot or plain_name(table.columns[0]) in _USUAL_COLUMNS
    return found if is_usual else _guessed(found, table.columns[0])


def _guessed(found: Annotation, column: str) -> Annotation | None:
    """A column of an unusual name holds classes if its values repeat."""
    repeats = 2 * len(set(found.values.values())) <= len(found.values)
    if repeats and not _FREE_TEXT.search(plain_name(column)):
        return found._replace(tentative=True)
    return None


def _unused(note: str) -> Annotation:
    return Annotation("", {}, (note,), tentative=True)


def _stylegan_labels(files: list[File], tables: TableFiles) -> Annotation | None:
    """Its numbered folders are shards, and no classes even where it has no labels, or vectors."""
    try:
        rows = json.loads(files[0].read())["labels"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None  # Many programs write a dataset.json.
    match rows:
        case None | [] | [[str(), list()], *_]:
            tables.used.add(files[0].name)
            return Annotation(files[0].name, {})
        case [[str(), _], *_]:
            found = _from_tables(files, tables.read(files, []))
            return Annotation(files[0].name, found.values, found.notes[1:])
    return None
