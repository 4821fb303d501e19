"""Dividing the data into what is trained on, held out and set aside."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unbraid.data.imageset import ImageSet
from unbraid.data.labels.truth import Truth, pick
from unbraid.data.settings import DataSettings
from unbraid.data.splits import classes_are_fine, hold_out_groups, hold_out_shares, set_aside
from unbraid.data.twins import have_twins, signatures, twin_groups
from unbraid.errors import UnbraidError


@dataclass(frozen=True)
class Division:
    """Positions among all images."""

    train: list[int]
    heldout: list[int]
    aside: list[int]
    notes: list[str]


def divide(
    whole: ImageSet, names: dict[int, str], truth: Truth, settings: DataSettings
) -> Division:
    """`names` holds the images to use, with the names from which the draw follows."""
    by_split: dict[str, list[int]] = {"train": [], "val": [], "test": [], "other": []}
    for index in names:
        by_split[truth.splits[index]].append(index)
    train, given, notes = by_split["train"], by_split["val"] or by_split["test"], []
    if len(train) < len(names):
        counts = [f"{len(members):,} {split}" for split, members in by_split.items() if members]
        notes.append(f"The data has its own splits: {', '.join(counts)}. Training uses only train.")
    if train and given and not settings.holdout:
        return Division(train, given, [], notes + _leaks(whole.subset(train), whole.subset(given)))
    most = min(settings.aside, len(train) // 10)
    if not train or not (settings.holdout or most):
        return Division(train, given, [], notes)

    images, indices = whole.subset(train), np.array(train)
    # A published set of renders has look-alike objects and no thumbnails.
    exact = settings.reader == 1 or (truth.identities and truth.poses)
    twins = images.hashes if exact else twin_groups(signatures(images))
    units = [pair or names[i] for pair, i in zip(pick(truth.pairs, train), train, strict=True)]
    if not settings.holdout:
        aside = set_aside(
            units, twins.tolist(), pick(truth.labels, train), most, settings.split_seed
        )
        if count := aside.sum():
            notes.append(f"Images set aside to judge the model by, and not trained on: {count}.")
        return Division(indices[~aside].tolist(), [], indices[aside].tolist(), notes)

    chosen, how = _hold_out(train, names, units, twins, truth, settings)
    # A twin of a training image is no test, and moving it would leak its class into training.
    copies = chosen & np.isin(twins, twins[~chosen])
    if not (heldout := indices[chosen & ~copies].tolist()):
        raise UnbraidError(
            "There are too few different images to hold any out. Add images, or drop --holdout."
        )
    how += f", less {copies.sum():,} copies of training images" if copies.any() else ""
    notes.append(f"Held out {len(heldout):,} images with split seed {settings.split_seed}: {how}.")
    if repeats := len(twins) - len(np.unique(twins)):
        notes.append(
            f"Images that are copies or thumbnails of others: {repeats:,}. "
            "None is held out while its twin is trained on."
        )
    return Division(indices[~chosen].tolist(), heldout, [], notes)


def _hold_out(
    train: list[int],
    names: dict[int, str],
    units: list[str],
    twins: NDArray[np.int64],
    truth: Truth,
    settings: DataSettings,
) -> tuple[NDArray[np.bool_], str]:
    """Which of `train` to hold out, and how they were chosen."""
    labels, identities = pick(truth.labels, train), pick(truth.identities, train)
    share, seed = settings.holdout, settings.split_seed
    known = len(set(filter(None, identities))) > 1
    if not known and not classes_are_fine([label or "" for label in labels]):
        how = "a share of each class" if any(labels) else "a share of the images"
        return hold_out_shares(units, twins.tolist(), labels, share, seed), how
    owners = identities if known else labels
    groups = [owner or names[index] for owner, index in zip(owners, train, strict=True)]
    chosen = hold_out_groups(groups, share, seed)
    count = len({group for group, held in zip(groups, chosen, strict=True) if held})
    kind = "classes" if owners == labels else "identities"
    return chosen, f"{count:,} of the {len(set(groups)):,} {kind}, whole"


def _leaks(train: ImageSet, heldout: ImageSet) -> list[str]:
    """The data's own splits are left as they are, so their twins can only be named."""
    leaked = np.flatnonzero(have_twins(signatures(heldout), signatures(train)))
    if not len(leaked):
        return []
    return [
        "Held-out images that are exact copies or twins of training images: "
        f"{len(leaked):,}, such as {heldout.names[leaked[0]]}."
    ]
