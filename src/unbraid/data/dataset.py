"""Opening DATA: its images, their ground truth and their split."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from unbraid.data.cache.pack import pack_files
from unbraid.data.framing import Framing
from unbraid.data.imageset import ImageSet
from unbraid.data.labels.folders import without_wrappers
from unbraid.data.labels.truth import Column, Tables, Truth, read_truth
from unbraid.data.sources import layouts
from unbraid.data.sources.discovery import Picture, candidates, gather, image_set, natural
from unbraid.data.sources.listing import list_files
from unbraid.data.splits import (
    classes_are_fine,
    duplicates_across,
    hold_out_groups,
    hold_out_shares,
    set_aside,
)
from unbraid.data.twins import signatures, twin_groups
from unbraid.errors import UnbraidError, nearest_names
from unbraid.settings import Settings


class DataSettings(Settings):
    labels: str = "auto"
    """auto, none, folders[:DEPTH] or FILE[:COLUMN]."""
    poses: str | None = None
    """folders[:DEPTH] or FILE:COLUMN[,COLUMN...], equal for images in one pose."""
    classes: tuple[str, ...] = ()
    """If given, only these classes are kept."""
    holdout: float = 0.0
    """The share to keep out of training."""
    split_seed: int = 0
    """Decides which images are held out."""
    aside: int = Field(default=0, ge=0)
    """Where nothing is held out, at most this many images are kept back to judge the model by."""
    reader: Literal[1, 2] = 2
    """The rules by which folders and tables are read. Runs from before release 0.4 keep 1."""

    @field_validator("holdout")
    @classmethod
    def _is_a_share(cls, holdout: float) -> float:
        if not 0 <= holdout < 1:
            raise UnbraidError(
                f"--holdout is {holdout:g}, but must be a share below 1, such as 0.1 for a tenth."
            )
        return holdout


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


def open_dataset(
    path: Path,
    framing: Framing,
    settings: DataSettings = DataSettings(),  # noqa: B008 (immutable)
) -> Dataset:
    path, notes = Path(path).expanduser(), list[str]()
    with list_files(path, settings.reader) as listing:
        files = candidates(listing)
        tables = Tables(path, listing, notes)
        # Tables come before packing, so that a misspelt column costs no wait.
        labels = tables.named("--labels", settings.labels) if files else None
        poses = tables.named("--poses", settings.poses) if files else None
        celeba = layouts.is_celeba(path, listing)
        if celeba and framing.window is None:
            framing = framing.model_copy(update={"window": layouts.CELEBA_WINDOW})
        pack = pack_files(files, framing, cache_small=bool(files))
        framing = pack.framing
        notes += listing.notes + pack.notes
        (found,) = gather([path], [listing], pack)
        layout = layouts.recognise(path, [picture.name for picture in found.pictures], celeba)
        if layout.title:
            notes.insert(0, f"Recognised as {layout.title}.")
        pictures = _of_layout(found.pictures, layout, found.skipped)
        truth = read_truth(
            pictures, layout, tables, labels or settings.labels, poses or settings.poses
        )
    skipped = [
        (name, reason)
        for name, reason in found.skipped
        if name not in tables.used and not (layout.pattern and name.endswith((".txt", ".csv")))
    ]
    kept = _annotated(pictures, truth, notes, skipped)
    if settings.classes:
        kept = _of_classes(kept, truth, settings.classes)
    classes = tuple(sorted(set(filter(None, _pick(truth.labels, kept))), key=natural))
    notes += _describe(truth, classes, kept)
    whole = image_set(pack, pictures)
    short_names = dict(zip(kept, without_wrappers([pictures[i].name for i in kept]), strict=True))
    train, heldout = _split(kept, whole, short_names, truth, settings, notes)
    aside = [] if heldout else _aside(train, whole, short_names, truth, settings, notes)
    train = sorted(set(train) - set(aside))

    digest = hashlib.sha256()
    for index, name in short_names.items():
        label = truth.labels[index] if truth.labels and len(classes) > 1 else None
        digest.update(ascii((name, pictures[index].hash, label, truth.splits[index])).encode())
    dataset = Dataset(
        everything=_with_truth(whole, kept, truth, classes),
        train=_with_truth(whole, train, truth, classes),
        heldout=_with_truth(whole, heldout, truth, classes) if heldout else None,
        framing=framing,
        layout=layout.name,
        faces=layout.faces,
        fingerprint=digest.hexdigest()[:32],
        notes=notes,
        skipped=sorted(skipped, key=lambda item: natural(item[0])),
        sizes=Counter(pictures[index].source_size for index in kept),
        aside=_with_truth(whole, aside, truth, classes) if aside else None,
    )
    notes += _cautions(dataset)
    return dataset


def _pick(column: Column | None, indices: Sequence[int]) -> Column:
    return [column[index] if column else None for index in indices]


def _of_layout(
    pictures: list[Picture], layout: layouts.Layout, skipped: list[tuple[str, str]]
) -> list[Picture]:
    kept = []
    for picture in pictures:
        match = layout.match(picture.name)
        if match is None:
            skipped.append((picture.name, f"not part of {layout.title}"))
        elif layout is layouts.MARKET and match["identity"] in layouts.MARKET_JUNK:
            skipped.append((picture.name, f"marked as junk in {layout.title}"))
        else:
            kept.append(picture)
    if not kept:
        raise UnbraidError(f"Every image is {skipped[-1][1]}. Name the whole data set.")
    return kept


def _annotated(
    pictures: list[Picture], truth: Truth, notes: list[str], skipped: list[tuple[str, str]]
) -> list[int]:
    """Leave out images that lack what others have, unless their whole split lacks it."""
    kept = list(range(len(pictures)))
    for column, what in (
        (truth.labels, f"no class in {truth.label_source}"),
        (truth.poses, f"no pose in {truth.pose_source}"),
    ):
        if column is None:
            continue
        covered = {truth.splits[index] for index in kept if column[index]}
        missing = {i for i in kept if not column[i] and truth.splits[i] in covered}
        if missing:
            example = pictures[min(missing)].name
            notes.append(f"Images left out for having {what}: {len(missing):,}, such as {example}.")
            skipped += [(pictures[index].name, what) for index in missing]
            kept = [index for index in kept if index not in missing]
        if covered:
            bare = sorted({truth.splits[index] for index in kept} - covered - {"other"})
            notes += [f"The {split} split has {what}." for split in bare]
    return kept


def _of_classes(kept: list[int], truth: Truth, wanted: tuple[str, ...]) -> list[int]:
    labels = _pick(truth.labels, kept)
    known = sorted(set(filter(None, labels)))
    if not known:
        raise UnbraidError("Classes were chosen, but the images have none. Give --labels.")
    for name in wanted:
        if name not in known:
            raise UnbraidError(
                f"There is no class '{name}'. The nearest are {nearest_names(name, known)}."
            )
    return [index for index, label in zip(kept, labels, strict=True) if label in wanted]


def _describe(truth: Truth, classes: tuple[str, ...], kept: list[int]) -> list[str]:
    if len(classes) > 1:
        some = ", ".join(classes[:4]) + (" and more" if len(classes) > 4 else "")
        notes = [f"{len(classes):,} classes, from {truth.label_source}: {some}."]
    elif classes:
        notes = [f"All images are of one class, {classes[0]}, so there are no labels."]
    else:
        notes = ["The images have no classes."]
    if poses := set(filter(None, _pick(truth.poses, kept))):
        notes.append(f"{len(poses):,} poses, from {truth.pose_source}.")
    return notes


def _split(
    kept: list[int],
    whole: ImageSet,
    names: dict[int, str],
    truth: Truth,
    settings: DataSettings,
    notes: list[str],
) -> tuple[list[int], list[int]]:
    by_split: dict[str, list[int]] = {"train": [], "val": [], "test": [], "other": []}
    for index in kept:
        by_split[truth.splits[index]].append(index)
    train = by_split["train"]
    if len(train) < len(kept):
        counts = [f"{len(members):,} {split}" for split, members in by_split.items() if members]
        notes.append(f"The data has its own splits: {', '.join(counts)}. Training uses only train.")
    if not settings.holdout or not train:
        return train, by_split["val"] or by_split["test"]

    labels, identities = _pick(truth.labels, train), _pick(truth.identities, train)
    hashes, share, seed = whole.hashes[train], settings.holdout, settings.split_seed
    known = len(set(filter(None, identities))) > 1
    if known or classes_are_fine([label or "" for label in labels]):
        owners = identities if known else labels
        groups = [owner or names[index] for owner, index in zip(owners, train, strict=True)]
        chosen = hold_out_groups(groups, share, seed)
        # A copy of a training image is no test, and moving it would leak its class into training.
        copies = chosen & np.isin(hashes, hashes[~chosen])
        count = len({group for group, held in zip(groups, chosen, strict=True) if held})
        kind = "classes" if owners == labels else "identities"
        how = f"{count:,} of the {len(set(groups)):,} {kind}, whole"
        if copies.any():
            how += f", less {copies.sum():,} exact copies of training images"
    else:
        pairs = _pick(truth.pairs, train)
        units = [pair or names[index] for pair, index in zip(pairs, train, strict=True)]
        chosen = hold_out_shares(units, hashes.tolist(), labels, share, seed)
        copies = np.zeros_like(chosen)
        how = "a share of each class" if any(labels) else "a share of the images"
    indices = np.array(train)
    heldout = indices[chosen & ~copies].tolist()
    if not heldout:
        raise UnbraidError(
            "There are too few different images to hold any out. Add images, or drop --holdout."
        )
    notes.append(f"Held out {len(heldout):,} images with split seed {seed}: {how}.")
    return indices[~chosen].tolist(), heldout


def _aside(
    train: list[int],
    whole: ImageSet,
    names: dict[int, str],
    truth: Truth,
    settings: DataSettings,
    notes: list[str],
) -> list[int]:
    if not (most := min(settings.aside, len(train) // 10)):
        return []
    units = [pair or names[i] for pair, i in zip(_pick(truth.pairs, train), train, strict=True)]
    twins = twin_groups(signatures(whole.subset(train))).tolist()
    chosen = set_aside(units, twins, _pick(truth.labels, train), most, settings.split_seed)
    if chosen.any():
        notes.append(f"Images set aside to judge the model by, and not trained on: {chosen.sum()}.")
    return np.array(train)[chosen].tolist()


def _with_truth(
    whole: ImageSet, indices: list[int], truth: Truth, classes: tuple[str, ...]
) -> ImageSet:
    """Those images, with each kind of truth that every one of them has."""
    images = whole.subset(indices)
    labels, poses = _pick(truth.labels, indices), _pick(truth.poses, indices)
    if len(classes) > 1 and all(labels):
        number = {name: index for index, name in enumerate(classes)}
        numbers = np.array([number[str(label)] for label in labels], np.int64)
        images = replace(images, classes=classes, labels=numbers)
    if truth.poses and all(poses):
        images = replace(images, poses=np.array(poses, np.str_))
    if truth.landmarks and all(points := [truth.landmarks[index] for index in indices]):
        images = replace(images, landmarks=np.array(points, np.float32))
    return images


def _cautions(dataset: Dataset) -> list[str]:
    notes = []
    if dataset.heldout and (copies := duplicates_across(dataset.train, dataset.heldout)):
        notes.append(
            f"Held-out images that are exact copies of training images: {len(copies):,}, "
            f"such as {copies[0][1]} of {copies[0][0]}."
        )
    oblong = sum(count for size, count in dataset.sizes.items() if max(size) >= 1.6 * min(size))
    if dataset.framing.fit == "crop" and 2 * oblong > len(dataset.everything):
        notes.append(
            "Most images are far from square, and the centre crop drops their ends. "
            "A fit of pad or stretch keeps them whole."
        )
    return notes
