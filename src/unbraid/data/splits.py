"""Choosing the images to hold out. The choice follows the names and the seed, nothing else."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unbraid.data.imageset import ImageSet

MANY_CLASSES = 30


def classes_are_fine(labels: ArrayLike | None) -> bool:
    """Whether the classes are many, like objects or people, rather than a few broad kinds."""
    return labels is not None and len(np.unique(labels)) >= MANY_CLASSES


def duplicates_across(a: ImageSet, b: ImageSet) -> list[tuple[str, str]]:
    """For each image of `b` with the very pixels of one in `a`: that one's name, and its own."""
    in_a = dict(zip(a.hashes[::-1].tolist(), a.names[::-1], strict=True))
    pairs = zip(b.hashes.tolist(), b.names, strict=True)
    return [(in_a[digest], name) for digest, name in pairs if digest in in_a]


def hold_out_groups(groups: Sequence[str], share: float, seed: int) -> NDArray[np.bool_]:
    """Which images belong to the groups held out."""
    held = _draw(set(groups), share, seed)
    return np.array([group in held for group in groups], bool)


def hold_out_shares(
    units: Sequence[str],
    twins: Sequence[int],
    classes: Sequence[Hashable],
    share: float,
    seed: int,
) -> NDArray[np.bool_]:
    """Which images make a share of each class. Those of one unit, and twins, stay together."""
    merged = _merged(units, twins)
    by_class: dict[Hashable, set[str]] = {}
    for unit, label in dict(zip(merged[::-1], classes[::-1], strict=True)).items():
        by_class.setdefault(label, set()).add(unit)
    held = set().union(*(_draw(members, share, seed) for members in by_class.values()))
    return np.array([unit in held for unit in merged], bool)


def set_aside(
    units: Sequence[str], twins: Sequence[int], classes: Sequence[Hashable], most: int, seed: int
) -> NDArray[np.bool_]:
    """At most `most` images, from the classes in turn. Each class keeps at least half."""
    members: dict[str, list[int]] = {}
    for row, unit in enumerate(_merged(units, twins)):
        members.setdefault(unit, []).append(row)
    seen, turn = Counter[Hashable](), {}
    for unit in _ranked(members, seed):
        seen[label := classes[members[unit][0]]] += 1
        turn[unit] = seen[label]
    spare = {label: count // 2 for label, count in Counter(classes).items()}
    chosen = np.zeros(len(units), bool)
    for unit in sorted(turn, key=turn.__getitem__):
        rows = members[unit]
        if len(rows) > most:
            continue
        wanted = Counter(classes[row] for row in rows)
        if all(count <= spare[label] for label, count in wanted.items()):
            spare |= {label: spare[label] - count for label, count in wanted.items()}
            chosen[rows], most = True, most - len(rows)
    return chosen


def _merged(units: Sequence[str], twins: Sequence[int]) -> list[str]:
    """Each image's unit, where units that share a twin have become one."""
    leader = {unit: unit for unit in units}

    def find(unit: str) -> str:
        while leader[unit] != unit:
            leader[unit] = leader[leader[unit]]
            unit = leader[unit]
        return unit

    first_with: dict[int, str] = {}
    for unit, twin in zip(units, twins, strict=True):
        leader[find(unit)] = find(first_with.setdefault(twin, unit))
    return [find(unit) for unit in units]


def _draw(names: Iterable[str], share: float, seed: int) -> set[str]:
    """At least one name, but never all."""
    ranked = _ranked(names, seed)
    return set(ranked[: min(max(1, round(share * len(ranked))), len(ranked) - 1)])


def _ranked(names: Iterable[str], seed: int) -> list[str]:
    """Shuffled by hash, which no library's update can change."""
    return sorted(names, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())
