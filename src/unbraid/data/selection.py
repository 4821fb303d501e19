"""Which of the data's images are used, and why the others are not."""

from dataclasses import replace

from unbraid.data.labels.truth import Truth, pick
from unbraid.data.masks import find_masks
from unbraid.data.sources import layouts
from unbraid.data.sources.discovery import Picture, candidates
from unbraid.data.sources.files import Listing
from unbraid.errors import UnbraidError, nearest_names

Skipped = list[tuple[str, str]]


def without_masks(listing: Listing) -> Listing:
    masks = find_masks([file for file in candidates(listing) if not file.is_image])
    if not masks:
        return listing
    return replace(
        listing,
        files=[file for file in listing.files if file.name not in masks],
        skipped=listing.skipped + [(name, "a segmentation mask") for name in masks],
        notes=[
            *listing.notes,
            f"Segmentation masks left out: {len(masks):,}, such as {min(masks)}.",
        ],
    )


def of_layout(pictures: list[Picture], layout: layouts.Layout, skipped: Skipped) -> list[Picture]:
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


def with_values(
    pictures: list[Picture], truth: Truth, notes: list[str], skipped: Skipped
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


def of_classes(kept: list[int], truth: Truth, wanted: tuple[str, ...]) -> list[int]:
    labels = pick(truth.labels, kept)
    known = sorted(set(filter(None, labels)))
    if not known:
        raise UnbraidError("Classes were chosen, but the images have none. Give --labels.")
    for name in wanted:
        if name not in known:
            raise UnbraidError(
                f"There is no class '{name}'. The nearest are {nearest_names(name, known)}."
            )
    return [index for index, label in zip(kept, labels, strict=True) if label in wanted]
