"""What is known about each image, from its layout, its folders or a table."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from unbraid.data.labels.delimited import MAX_TABLE_BYTES
from unbraid.data.labels.folders import folder_classes, folder_poses, read_tree, without_wrappers
from unbraid.data.labels.tables import LABEL_HEADERS, POSE_HEADERS, Table, read_table
from unbraid.data.sources.discovery import Picture, candidates
from unbraid.data.sources.layouts import CELEBA, CELEBA_WINDOW, EDGES2SHOES, Layout
from unbraid.data.sources.listing import File, Listing
from unbraid.errors import UnbraidError

Column = list[str | None]
Points = list[tuple[float, float]]

_FOLDERS = re.compile(r"folders(?::([1-9]\d{0,3}))?")
_CELEBA_SPLITS = {"0": "train", "1": "val", "2": "test"}


@dataclass
class Tables:
    """Finds and reads the tables that options and layouts name."""

    data: Path
    listing: Listing
    notes: list[str]
    used: set[str] = field(default_factory=set)
    """Files of the data that were read as tables."""

    def named(self, option: str, text: str | None) -> tuple[str, Table] | None:
        """The table that a value of --labels or --poses names, if it names one."""
        if text in (None, "auto", "none") or _FOLDERS.fullmatch(text):
            return None
        name, _, columns = text.rpartition(":")
        if file := self._find(text):
            columns = ""
        elif not name or not (file := self._find(name)):
            raise UnbraidError(
                f"{option} {text}: no such table, here or inside {self.data}. "
                "Give none, folders, folders:DEPTH (from 1), FILE or FILE:COLUMN."
            )
        poses = option == "--poses"
        wanted = [name.strip() for name in (columns.split(",") if poses else [columns])]
        table = self._read(file, [*filter(None, wanted)], POSE_HEADERS if poses else LABEL_HEADERS)
        if table.orphans:
            self.notes.append(
                f"Rows of {file.name} without an image: {len(table.orphans):,}, "
                f"such as {table.orphans[0]}."
            )
        return file.name, table

    def of_layout(self, stem: str, columns: list[str] | None) -> Table | None:
        file = self._inside(f"{stem}.txt") or self._inside(f"{stem}.csv")
        return self._read(file, columns, LABEL_HEADERS) if file else None

    def _find(self, name: str) -> File | None:
        for path in (Path(name).expanduser(), self.data / name):
            if path.is_file():
                if path.resolve().is_relative_to(self.data.resolve()):
                    self.used.add(path.resolve().relative_to(self.data.resolve()).as_posix())
                return File(name, path.stat().st_size, "", str(path))
        return self._inside(name)

    def _inside(self, name: str) -> File | None:
        tail = "/" + PurePosixPath(name.replace("\\", "/")).as_posix().lower()
        files = [file for file in self.listing.files if f"/{file.name.lower()}".endswith(tail)]
        files.sort(key=lambda file: file.name.count("/"))
        if len(files) > 1 and files[0].name.count("/") == files[1].name.count("/"):
            raise UnbraidError(
                f"{name} could be {files[0].name} or {files[1].name}. Give its whole path."
            )
        self.used.update(file.name for file in files[:1])
        return files[0] if files else None

    def _read(self, file: File, columns: list[str] | None, usual: tuple[str, ...]) -> Table:
        if file.size > MAX_TABLE_BYTES:
            raise UnbraidError(
                f"{file.name} is past the limit of {MAX_TABLE_BYTES // 10**6} MB for a table. "
                "Keep only the columns that you need."
            )
        try:
            raw = file.read()
        except OSError as error:
            raise UnbraidError(
                f"Cannot read {file.name}: {error.strerror}. Check its permissions."
            ) from error
        images = [each.name for each in candidates(self.listing)]
        return read_table(raw, file.name, images, columns, usual)


@dataclass
class Truth:
    """One entry an image in each list. A field is None where nothing gives it."""

    splits: list[str]
    labels: Column | None = None
    label_source: str = ""
    poses: Column | None = None
    pose_source: str = ""
    identities: Column | None = None
    """The object or person shown, whatever the classes are."""
    pairs: Column | None = None
    landmarks: list[Points | None] | None = None


def read_truth(
    pictures: list[Picture],
    layout: Layout,
    tables: Tables,
    labels: str | tuple[str, Table],
    poses: str | tuple[str, Table] | None,
) -> Truth:
    """`labels` and `poses` are each a keyword of the option, or a table with its name."""
    tree = read_tree([picture.file for picture in pictures])
    truth = Truth(tree.splits)
    matches = [layout.match(picture.name) for picture in pictures]
    groups = re.compile(layout.pattern).groupindex

    def from_names(group: str) -> Column | None:
        return [match[group] if match else None for match in matches] if group in groups else None

    truth.identities, truth.poses = from_names("identity"), from_names("pose")
    truth.pose_source = "the file names"
    if layout is EDGES2SHOES:
        truth.pairs = truth.poses = [*without_wrappers([str(pose) for pose in truth.poses or []])]
    if layout is CELEBA:
        _read_celeba(pictures, tables, truth)

    if isinstance(labels, tuple):
        name, table = labels
        truth.labels, truth.label_source = _column(table, pictures), _describe(name, table)
        if "list_attr_celeba" in name.lower():
            words = {"1": table.columns[0], "-1": f"not_{table.columns[0]}"}
            truth.labels = [label and words.get(label, label) for label in truth.labels]
    elif labels == "auto" and (known := from_names("label") or truth.identities):
        truth.labels, truth.label_source = known, layout.classes
    elif labels != "none":
        truth.labels, truth.label_source = folder_classes(tree, _depth(labels)), "the folders"

    if isinstance(poses, tuple):
        truth.poses, truth.pose_source = _column(poses[1], pictures), _describe(*poses)
    elif poses == "none":
        truth.poses = None
    elif poses not in (None, "auto"):
        truth.poses, truth.pose_source = folder_poses(tree, _depth(poses)), "the folders"
        if not any(truth.poses):
            raise UnbraidError("--poses folders: the images lie in no folders. Use FILE:COLUMN.")
    return truth


def _depth(text: str) -> int | None:
    return int(text.partition(":")[2] or 0) or None


def _describe(name: str, table: Table) -> str:
    return f"{name}:{','.join(table.columns)}"


def _column(table: Table, pictures: list[Picture]) -> Column:
    rows = (table.values.get(picture.file) for picture in pictures)
    return [_joined(row) if row else None for row in rows]


def _joined(cells: tuple[str, ...]) -> str:
    # Escaped, so that different cells never join into the same text.
    return cells[0] if len(cells) == 1 else ",".join(cell.replace(",", r"\,") for cell in cells)


def _read_celeba(pictures: list[Picture], tables: Tables, truth: Truth) -> None:
    if people := tables.of_layout("identity_CelebA", []):
        truth.identities = _column(people, pictures)
    else:
        tables.notes.append("There is no identity_CelebA.txt in the data, so people are unknown.")
    if partition := tables.of_layout("list_eval_partition", []):
        truth.splits = [
            _CELEBA_SPLITS.get(part or "", "other") for part in _column(partition, pictures)
        ]
    if marks := tables.of_layout("list_landmarks_align_celeba", None):
        (width, height), side = CELEBA_WINDOW.source, CELEBA_WINDOW.side
        left, top = (width - side) // 2, (height - side) // 2
        try:
            points = {
                name: [
                    ((float(x) - left) / side, (float(y) - top) / side)
                    for x, y in zip(row[::2], row[1::2], strict=True)
                ]
                for name, row in marks.values.items()
            }
        except ValueError as error:
            raise UnbraidError(
                f"CelebA's landmark table is not pairs of numbers ({error}). Download it again."
            ) from error
        truth.landmarks = [
            points.get(picture.file) if picture.source_size == (width, height) else None
            for picture in pictures
        ]
