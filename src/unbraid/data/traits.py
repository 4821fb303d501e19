"""Classes that are combinations, such as `Smiling,not_Male`, and the traits that they combine."""

import re
from collections.abc import Sequence


def joined(cells: Sequence[str]) -> str:
    """Escaped, so that different cells never join into the same text."""
    return cells[0] if len(cells) == 1 else ",".join(cell.replace(",", r"\,") for cell in cells)


def traits_of(classes: Sequence[str]) -> list[tuple[str, ...]]:
    """Each class's traits, one for each attribute. A plain class is its own only trait."""
    cells = [[c.replace(r"\,", ",") for c in re.split(r"(?<!\\),", name)] for name in classes]
    if len({len(row) for row in cells}) != 1:
        return [(name,) for name in classes]
    columns = [set(column) for column in zip(*cells, strict=True)]
    if len(columns) < 2 or sum(map(len, columns)) != len(set().union(*columns)):
        return [(name,) for name in classes]
    return [tuple(row) for row in cells]


def attributes_of(classes: Sequence[str]) -> list[list[str]]:
    """For each attribute, its traits, of which a picture has one."""
    return [sorted(set(column)) for column in zip(*traits_of(classes), strict=True)]
