"""What is known about each image, from its layout, its folders or a table."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from unbraid.data.labels import celeba
from unbraid.data.labels.annotations import Annotation
from unbraid.data.labels.folders import (
    Tree,
    folder_classes,
    folder_poses,
    read_tree,
    without_wrappers,
)
from unbraid.data.labels.split_names import split_named
from unbraid.data.labels.table_files import TableFiles
from unbraid.data.sources.containers import CONTAINER_SUFFIXES
from unbraid.data.sources.discovery import Picture
from unbraid.data.sources.files import Listing
from unbraid.data.sources.layouts import CELEBA, CELEBA_WINDOW, EDGES2SHOES, Layout
from unbraid.errors import UnbraidError

Column = list[str | None]

_CONTAINER = re.compile(rf"([^/]*?)(?:{'|'.join(map(re.escape, CONTAINER_SUFFIXES))})/", re.I)
_SHARD_NUMBER = re.compile(r"[_.-]?(?:[0-9a-f]{16}|\d+(?:-of-\d+)?)")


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
    landmarks: list[celeba.Points | None] | None = None
    notes: list[str] = field(default_factory=list)


def pick(column: Column | None, indices: Sequence[int]) -> Column:
    return [column[index] if column else None for index in indices]


def one_spelling(name: str, reader: int) -> str:
    """macOS stores an accent apart from its letter, and keyboards give them as one."""
    return unicodedata.normalize("NFC", name) if reader > 1 else name


def tree_of(files: Sequence[str], listing: Listing, reader: int) -> Tree:
    """A container counts as a folder, and shards of one name as one folder."""
    if reader == 1:
        return read_tree(files, reader)
    names = [_CONTAINER.sub(_as_folder, one_spelling(name, reader)) for name in files]
    tree = read_tree(names)
    if listing.chosen:
        return Tree(["train"] * len(files), tree.folders, 0) if "label" in listing.columns else tree
    splits = [split_named(listing.columns.get("split", {}).get(name, "")) for name in files]
    if "train" in splits:
        return Tree([split or "other" for split in splits], tree.folders, tree.hidden_levels)
    return tree


def _as_folder(container: re.Match[str]) -> str:
    return f"{_SHARD_NUMBER.sub('', container[1]) or 'shard'}/"


def read_truth(
    pictures: list[Picture],
    layout: Layout,
    tables: TableFiles,
    labels: str | Annotation,
    poses: str | Annotation,
) -> Truth:
    """`labels` and `poses` are each a keyword of the option, or the values that it gave."""
    files = [picture.file for picture in pictures]
    tree = tree_of(files, tables.listing, tables.reader)
    truth = Truth(tree.splits)
    matches = [layout.match(picture.name) for picture in pictures]
    groups = re.compile(layout.pattern).groupindex

    def from_names(group: str) -> Column | None:
        return [match[group] if match else None for match in matches] if group in groups else None

    def from_values(found: Annotation) -> tuple[Column, str]:
        truth.notes += [note for note in found.notes if note not in truth.notes]
        values = (found.values.get(name) for name in files)
        return [value and one_spelling(value, tables.reader) for value in values], found.source

    truth.identities, truth.poses = from_names("identity"), from_names("pose")
    truth.pose_source = "the file names"
    if layout is EDGES2SHOES:
        truth.pairs = truth.poses = [*without_wrappers([str(pose) for pose in truth.poses or []])]
    if layout is CELEBA:
        _read_celeba(pictures, tables, truth)

    known = from_names("label") or truth.identities
    if isinstance(labels, Annotation) and labels.tentative and (known or any(tree.folders)):
        truth.notes += labels.notes if not labels.values else ()
        labels = "auto"
    if isinstance(labels, Annotation):
        truth.labels, truth.label_source = from_values(labels)
    elif labels == "auto" and known:
        truth.labels, truth.label_source = known, layout.classes
    elif labels != "none":
        truth.labels, truth.label_source = folder_classes(tree, _depth(labels)), "the folders"

    if isinstance(poses, Annotation):
        truth.poses, truth.pose_source = from_values(poses)
    elif poses == "none":
        truth.poses = None
    elif poses != "auto":
        truth.poses, truth.pose_source = folder_poses(tree, _depth(poses)), "the folders"
        if not any(truth.poses):
            raise UnbraidError("--poses folders: the images lie in no folders. Use FILE:COLUMN.")
    return truth


def _depth(text: str) -> int | None:
    return int(text.partition(":")[2] or 0) or None


def _read_celeba(pictures: list[Picture], tables: TableFiles, truth: Truth) -> None:
    if people := celeba.read_people(tables):
        truth.identities = [people.get(picture.file) for picture in pictures]
    else:
        truth.notes.append("There is no identity_CelebA.txt in the data, so people are unknown.")
    if partition := celeba.read_partition(tables):
        truth.splits = [partition.get(picture.file, "other") for picture in pictures]
    if points := celeba.read_landmarks(tables):
        fits = CELEBA_WINDOW.fits if tables.reader > 1 else CELEBA_WINDOW.source.__eq__
        truth.landmarks = [
            points.get(picture.file) if fits(picture.source_size) else None for picture in pictures
        ]
