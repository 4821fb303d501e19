"""Opening DATA: its images, their ground truth and their split."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from unbraid.data import selection
from unbraid.data.cache.pack import pack_files
from unbraid.data.crops import Cropper, cropped
from unbraid.data.framing import Framing, is_cut
from unbraid.data.holdout import divide
from unbraid.data.imageset import ImageSet
from unbraid.data.labels.annotations import annotate
from unbraid.data.labels.celeba import with_one_copy
from unbraid.data.labels.folders import without_wrappers
from unbraid.data.labels.table_files import TableFiles
from unbraid.data.labels.truth import Truth, one_spelling, pick, read_truth, tree_of
from unbraid.data.settings import DataSettings
from unbraid.data.sources import layouts
from unbraid.data.sources.discovery import Picture, candidates, gather, image_set, natural
from unbraid.data.sources.files import InMemory, Listing, Source
from unbraid.data.sources.listing import list_files

__all__ = ["DataSettings", "Dataset", "open_dataset"]


@dataclass(frozen=True)
class Dataset:
    everything: ImageSet
    """Every usable image, in natural order."""
    train: ImageSet
    """The train split, or everything, less the holdout. Empty if there are only other splits."""
    heldout: ImageSet | None
    """The holdout, else the val split, else the test split."""
    framing: Framing
    """As given, plus a known layout's window."""
    layout: str
    faces: bool
    """Whether the layout is known to show human faces."""
    fingerprint: str
    """Of pixels, names, labels and splits; the same after a copy, a move or a touch."""
    notes: list[str]
    """Sentences that say how the data was read."""
    skipped: list[tuple[str, str]]
    """The name of each file left out, and the reason."""
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    """How many images had each width and height before framing."""
    aside: ImageSet | None = None
    """Where nothing is held out, a few images taken out of `train` to judge the model by."""
    left_out: ImageSet | None = None
    """The photos in which no subject was found."""


@dataclass(frozen=True)
class _Reading:
    """The data's images and their truth, before any is chosen for a purpose."""

    pictures: list[Picture]
    whole: ImageSet
    uncropped: ImageSet
    """The same images as they are framed, so that no crop hides a twin or moves the split."""
    left_out: ImageSet | None
    truth: Truth
    framing: Framing
    layout: layouts.Layout
    notes: list[str]
    skipped: selection.Skipped


def open_dataset(
    path: Source,
    framing: Framing,
    settings: DataSettings = DataSettings(),  # noqa: B008 (immutable)
    cropper: Cropper | None = None,
) -> Dataset:
    source = path if isinstance(path, InMemory) else Path(path).expanduser()
    read = _read(source, framing, settings, cropper)
    pictures, whole, truth, notes = read.pictures, read.whole, read.truth, read.notes
    kept = selection.with_values(pictures, truth, notes, read.skipped)
    if wanted := tuple(one_spelling(name, settings.reader) for name in settings.classes):
        kept = selection.of_classes(kept, truth, wanted)
    classes = tuple(sorted(set(filter(None, pick(truth.labels, kept))), key=natural))
    names = without_wrappers([one_spelling(whole.names[i], settings.reader) for i in kept])
    short_names = dict(zip(kept, names, strict=True))
    division = divide(read.uncropped, short_names, truth, settings)
    sizes = Counter(pictures[index].source_size for index in kept)
    notes += _describe(truth, classes, kept) + division.notes
    if read.whole.pack is read.uncropped.pack:
        notes += _cautions(sizes, read.framing)

    digest = hashlib.sha256()
    for index, name in short_names.items():
        label = truth.labels[index] if truth.labels and len(classes) > 1 else None
        digest.update(ascii((name, pictures[index].hash, label, truth.splits[index])).encode())
    return Dataset(
        everything=_with_truth(whole, kept, truth, classes),
        train=_with_truth(whole, division.train, truth, classes),
        heldout=_with_truth(whole, division.heldout, truth, classes) if division.heldout else None,
        framing=read.framing,
        layout=read.layout.name,
        faces=read.layout.faces,
        fingerprint=digest.hexdigest()[:32],
        notes=notes,
        skipped=sorted(read.skipped, key=lambda item: natural(item[0])),
        sizes=sizes,
        left_out=read.left_out,
        aside=_with_truth(whole, division.aside, truth, classes) if division.aside else None,
    )


def _read(
    source: Source, framing: Framing, settings: DataSettings, cropper: Cropper | None
) -> _Reading:
    root = source.resolve() if isinstance(source, Path) else None
    with ExitStack() as stack:
        listing = stack.enter_context(list_files(source, settings.reader, containers=True))
        celeba = root is not None and layouts.is_celeba(root.name, listing)
        if root and celeba and settings.reader > 1:
            listing = with_one_copy(listing, root, stack)
        if celeba and framing.window is None and isinstance(framing.size, int):
            framing = framing.model_copy(update={"window": layouts.CELEBA_WINDOW})
        if settings.reader > 1 and not settings.keep_masks:
            listing = selection.without_masks(listing)
        # Tables come before packing, so that a misspelt column costs no wait.
        files, poses = candidates(listing), settings.poses or "auto"
        if poses == "auto" and "{pose}" in settings.labels:
            poses = settings.labels
        tables = _tables(root, listing, settings.reader)
        given_labels = annotate("label", settings.labels, tables) if files else None
        given_poses = annotate("pose", poses, tables) if files else None

        plain = pack = pack_files(files, framing, cache_small=bool(files))
        (found,) = gather([source], [listing], pack)
        layout = layouts.FOLDERS
        if not listing.columns:
            names = [picture.name for picture in found.pictures]
            layout = layouts.recognise(root.name if root else "", names, celeba)
        if cropper is not None:
            crops = cropper(files, replace(pack, known_layout=layout is not layouts.FOLDERS))
            pack = cropped(files, pack, crops, cache_small=True)
            (found,) = gather([source], [listing], pack)
        pictures = selection.of_layout(found.pictures, layout, found.skipped)
        truth = read_truth(
            pictures, layout, tables, given_labels or settings.labels, given_poses or poses
        )
    notes = [f"Recognised as {layout.title}."] if layout.title else []
    notes += listing.notes + pack.notes + truth.notes
    skipped = [
        (name, reason)
        for name, reason in found.skipped
        if name not in tables.used and not (layout.pattern and name.endswith((".txt", ".csv")))
    ]
    whole = image_set(pack, pictures)
    hashes = np.array([plain.rows[row].hash for row in whole.rows], np.int64)
    uncropped = replace(whole, pack=plain.pixels, hashes=hashes)
    left_out = image_set(pack, found.left_out) if found.left_out else None
    return _Reading(
        pictures, whole, uncropped, left_out, truth, pack.framing, layout, notes, skipped
    )


def _tables(root: Path | None, listing: Listing, reader: int) -> TableFiles:
    names = [file.name for file in candidates(listing)]
    splits = tree_of(names, listing, reader).splits if names else []
    return TableFiles(root, listing, dict(zip(names, splits, strict=True)), reader)


def _with_truth(
    whole: ImageSet, indices: list[int], truth: Truth, classes: tuple[str, ...]
) -> ImageSet:
    """Those images, with each kind of truth that every one of them has."""
    images = whole.subset(indices)
    labels, poses = pick(truth.labels, indices), pick(truth.poses, indices)
    if len(classes) > 1 and all(labels):
        number = {name: index for index, name in enumerate(classes)}
        numbers = np.array([number[str(label)] for label in labels], np.int64)
        images = replace(images, classes=classes, labels=numbers)
    if truth.poses and all(poses):
        images = replace(images, poses=np.array(poses, np.str_))
    if truth.landmarks and all(points := [truth.landmarks[index] for index in indices]):
        images = replace(images, landmarks=np.array(points, np.float32))
    return images


def _describe(truth: Truth, classes: tuple[str, ...], kept: list[int]) -> list[str]:
    if len(classes) > 1:
        some = ", ".join(classes[:4]) + (" and more" if len(classes) > 4 else "")
        notes = [f"{len(classes):,} classes, from {truth.label_source}: {some}."]
    elif classes:
        notes = [f"All images are of one class, {classes[0]}, so there are no labels."]
    else:
        notes = ["The images have no classes."]
    if poses := set(filter(None, pick(truth.poses, kept))):
        notes.append(f"{len(poses):,} poses, from {truth.pose_source}.")
    return notes + _alike("Classes", classes) + _alike("Poses", sorted(poses))


def _alike(what: str, names: Iterable[str]) -> list[str]:
    """Name those that differ only in letter case, in spacing or in how a number is written."""
    spellings: dict[object, list[str]] = {}
    for name in names:
        number = re.fullmatch(r"[+-]?\d{1,15}(\.\d*)?", name) and (float(name),)
        key = number or re.sub(r"(?<=\w)[\s_-]+", " ", name.strip().casefold())
        spellings.setdefault(key, []).append(f"'{name}'")
    groups = [" and ".join(group) for group in spellings.values() if len(group) > 1]
    if not groups:
        return []
    more = f"; and {len(groups) - 5:,} more" if len(groups) > 5 else ""
    return [
        f"{what} that are spelt almost alike, and kept apart: {'; '.join(groups[:5])}{more}. "
        "Give them one spelling if they are one."
    ]


def _cautions(sizes: Counter[tuple[int, int]], framing: Framing) -> list[str]:
    if not (cut := sum(count for size, count in sizes.items() if is_cut(framing, size))):
        return []
    return [
        f"The centre crop drops the ends of {cut:,} images of other proportions, which may cut "
        "their subjects. --set framing.fit=pad keeps them whole."
    ]
