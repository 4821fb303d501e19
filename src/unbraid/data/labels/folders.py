"""What the folders above each image mean: a wrapper, a split or a class."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from unbraid.data.labels.split_names import split_folders
from unbraid.errors import UnbraidError

Folders = tuple[str, ...]


def without_wrappers(names: Sequence[str]) -> list[str]:
    """The names without the folders that all of them share."""
    start = os.path.commonprefix(list(names)).rfind("/") + 1  # noqa: RUF071 (cut at a slash)
    return [name[start:] for name in names]


@dataclass(frozen=True)
class Tree:
    splits: list[str]
    """For each image: train, val, test, or other for one that lies beside these."""
    folders: list[Folders]
    """For each image, its folders but for wrappers and splits."""
    hidden_levels: int
    """How many folders those wrappers and splits are."""


def read_tree(files: Sequence[str], reader: int = 2) -> Tree:
    paths = [tuple(name.split("/")[:-1]) for name in without_wrappers(files)]
    hidden = files[0].count("/") - len(paths[0])
    for level in range(max(map(len, paths))):
        if roles := split_folders({path[level] for path in paths if len(path) > level}, reader):
            break
    else:
        return Tree(["train"] * len(paths), paths, hidden)
    splits, folders = list[str](), list[Folders]()
    for path in paths:
        role = roles.get(path[level]) if len(path) > level else None
        splits.append(role.split if role else "other")
        if role is None:
            folders.append(())
            continue
        below = path[level + 1 :]
        below = below[1:] if below[:1] == (path[level],) else below  # Kaggle's train/train/.
        folders.append((*path[:level], *filter(None, [role.domain]), *below))
    # Wrappers can also lie inside the splits, as in train/images/cat/.
    while len({path[:1] for path in folders if path}) == 1:
        folders, hidden = [path[1:] for path in folders], hidden + 1
    return Tree(splits, folders, hidden + 1)


def folder_classes(tree: Tree, depth: int | None) -> list[str | None]:
    """Each image's class, or None if it lies too high. Asks for a depth if several would do."""
    level = _checked(tree, depth) if depth else _only_reading(tree)
    paths = [path[:level] if len(path) >= level else None for path in tree.folders]
    distinct = {path for path in paths if path}
    short = len({path[-1] for path in distinct}) == len(distinct)
    return [(path[-1] if short else "/".join(path)) if path else None for path in paths]


def folder_poses(tree: Tree, depth: int | None) -> list[str | None]:
    """The name of each image's folder at `depth`, or of the one that holds it."""
    level = _checked(tree, depth or max(1, *map(len, tree.folders)))
    return [path[level - 1] if len(path) >= level else None for path in tree.folders]


def _checked(tree: Tree, depth: int) -> int:
    deepest = max(map(len, tree.folders))
    if depth <= max(deepest, 1):
        return depth
    if deepest == 1 and depth <= 1 + tree.hidden_levels:
        return 1  # Counted from DATA itself, with only one level that it could mean.
    raise UnbraidError(
        f"folders:{depth} is too deep: without wrapping and split folders, the images lie at "
        f"most {deepest} deep. Give a smaller depth, or none."
    )


def _only_reading(tree: Tree) -> int:
    paths = [
        path for path, split in zip(tree.folders, tree.splits, strict=True) if split == "train"
    ]
    paths = paths or tree.folders
    distinct = set(paths) - {()}
    readings: dict[int, tuple[int, list[str]]] = {}
    for level in range(1, max(map(len, paths)) + 1):
        classes = sorted({"/".join(path[:level]) for path in distinct})
        readings.setdefault(len(classes), (level, classes))
    loose = paths.count(())
    if len(readings) <= 1 and (not distinct or loose * 4 <= len(paths)):
        return 1
    lines = [
        f"  --labels folders:{level}  for {count:,} {'class' if count == 1 else 'classes'}: "
        f"{', '.join(classes[:3])}{', ...' * (count > 3)}"
        + f" (leaves out {sum(len(path) < level for path in paths):,} images that lie higher)"
        * any(len(path) < level for path in paths)
        for count, (level, classes) in readings.items()
    ]
    raise UnbraidError(
        "\n".join(
            [
                "The folders can be read as classes in more than one way. Choose one:",
                *lines,
                "  --labels none       for every image, without classes",
            ]
        )
    )
