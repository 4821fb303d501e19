"""CelebA as it is distributed: its copies of the images, and its tables."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from unbraid.data.labels.table_files import TableFiles, on_disk
from unbraid.data.labels.tables import Table
from unbraid.data.sources.files import File, Listing
from unbraid.data.sources.layouts import CELEBA_WINDOW
from unbraid.data.sources.listing import list_files
from unbraid.errors import UnbraidError

Points = list[tuple[float, float]]

_SPLITS = {"0": "train", "1": "val", "2": "test"}
_ALIGNED = "img_align_celeba"
_COPIES = (f"{_ALIGNED}/", f"{_ALIGNED}.zip", f"{_ALIGNED}_png/", "img_celeba/")
"""In the order in which they are preferred."""
_TABLES = re.compile(r"(identity_CelebA|list_\w+_celeba|list_eval_partition)\.(txt|csv)")


def with_one_copy(listing: Listing, root: Path, stack: ExitStack) -> Listing:
    """The listing with only the best copy of the images, and with the tables that lie above it."""
    copies = {copy: list[File]() for copy in _COPIES}
    files = _tables_above(root)
    for file in listing.files:
        copy = next((copy for copy in _COPIES if f"/{copy}" in f"/{file.name.lower()}"), None)
        (copies[copy] if copy and not _TABLES.search(file.name) else files).append(file)
    best, *others = [copy for copy in _COPIES if copies[copy]] or [""]
    images = copies.get(best, [])
    if best.endswith(".zip"):
        archive = images[0]
        if not isinstance(archive.place, str):
            raise UnbraidError(f"{archive.name} is an archive inside {root}. Unpack the outer one.")
        members = stack.enter_context(list_files(Path(archive.place))).files
        images = [replace(file, name=f"{archive.name}/{file.name}") for file in members]
    skipped = [(copy, f"another copy of the images in {best}") for copy in others]
    return replace(listing, files=images + files, skipped=listing.skipped + skipped)


def _tables_above(root: Path) -> list[File]:
    """For DATA that is Img/, or the images in it."""
    found = list[Path]()
    while root.name.lower() == "img" or root.name.lower().startswith(_ALIGNED):
        root = root.parent
        found += [path for folder in ("", "Anno", "Eval") for path in (root / folder).glob("*")]
    return [on_disk(path, None) for path in found if _TABLES.fullmatch(path.name)]


def _table(tables: TableFiles, stem: str, columns: list[str] | None) -> Table | None:
    files = tables.inside(f"{stem}.txt") or tables.inside(f"{stem}.csv")
    return tables.read(files, columns) if files else None


def read_people(tables: TableFiles) -> dict[str, str] | None:
    table = _table(tables, "identity_CelebA", [])
    return {name: row[0] for name, row in table.values.items()} if table else None


def read_partition(tables: TableFiles) -> dict[str, str] | None:
    table = _table(tables, "list_eval_partition", [])
    return (
        {name: _SPLITS.get(row[0], "other") for name, row in table.values.items()}
        if table
        else None
    )


def read_landmarks(tables: TableFiles) -> dict[str, Points]:
    """In shares of the window's side."""
    table = _table(tables, "list_landmarks_align_celeba", None)
    (width, height), side = CELEBA_WINDOW.source, CELEBA_WINDOW.side
    left, top = (width - side) // 2, (height - side) // 2
    try:
        return {
            name: [
                ((float(x) - left) / side, (float(y) - top) / side)
                for x, y in zip(row[::2], row[1::2], strict=True)
            ]
            for name, row in (table.values if table else {}).items()
        }
    except ValueError as error:
        raise UnbraidError(
            f"CelebA's landmark table is not pairs of numbers ({error}). Download it again."
        ) from error
