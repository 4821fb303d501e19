"""Which names of folders and tables stand for a split."""

import re
from typing import NamedTuple

_WORDS = {
    "train": "train(?:ing)?",
    "val": "val(?:id(?:ation|ate)?)?|dev(?:el(?:opment)?)?",
    "test": "test(?:ing)?|eval(?:uation)?|h[oe]ld[_ -]?out",
}
_SPLIT = "|".join(f"(?P<{split}>{words})" for split, words in _WORDS.items())
# Words that leave a split a split. Any other word may make a class of it, as in "test tubes".
_FILLER = (
    r"(?:[_ .-]*+(?:(?:data|image|img|photo|pic|picture|file|sample|face|frame|set|split|dir)s?"
    r"|public|private|final|full|new|clean(?:ed)?|resized|cropped|(?:un)?labell?ed|(?:un)?seen"
    r"|hr|lr|jpe?g|png|val|dev|of|[0-9a-f]{16}|(?:v|stg|stage|part|fold)?[_ ]?\(?\d++\)?))*"
)
_FOLDER = re.compile(
    rf"(?:{_FILLER}[_ .-]*|(?P<before>.*)[_ .-])(?:{_SPLIT}){_FILLER}"
    r"(?:[_ -]?(?P<domain>[AB])|[_ .-](?P<after>.+))?",
    re.IGNORECASE,
)
_USUAL_FOLDER = re.compile(
    r"(?P<prefix>.*[_ -])?(?P<split>train|val|test)(?:ing|id|idation)?"
    r"(?:[_ -]?(?:set|data|images))?(?P<domain>[AB])?",
    re.IGNORECASE,
)
_IN_TEXT = re.compile(rf"(?<![a-z])(?:{_SPLIT})(?:set|data)?(?![a-z])", re.IGNORECASE)


class Role(NamedTuple):
    split: str
    domain: str
    """What else the name says, such as the A of trainA or the cats of train_cats."""


def split_named(text: str) -> str | None:
    """The one split that `text` mentions, as in train_labels.csv."""
    splits = {match.lastgroup for match in _IN_TEXT.finditer(text)}
    return splits.pop() if len(splits) == 1 else None


def without_splits(text: str) -> str:
    """Equal for names that differ only in their split."""
    return _IN_TEXT.sub("*", text).lower()


def split_folders(names: set[str], reader: int) -> dict[str, Role]:
    """Those of one level's folders that are splits. A lone train/ is a class, like bus/."""
    usual = _usual_splits(names)
    if reader == 1:
        return usual
    roles = _any_splits(names)
    # Among many other folders, train/ and dev/ are a vehicle and a person.
    convincing = usual or len(roles) == len(names) or 2 * len(roles) >= len(names) > 2
    return roles if convincing and roles.keys() >= usual.keys() else usual


def _usual_splits(names: set[str]) -> dict[str, Role]:
    by_prefix: dict[str, dict[str, Role]] = {}
    for name in names:
        if match := _USUAL_FOLDER.fullmatch(name):
            role = Role(match["split"].lower(), match["domain"] or "")
            by_prefix.setdefault(match["prefix"] or "", {})[name] = role
    return next((roles for _, roles in sorted(by_prefix.items()) if _several(roles)), {})


def _any_splits(names: set[str]) -> dict[str, Role]:
    roles = {}
    for name in names:
        if match := _FOLDER.fullmatch(name):
            domain = "_".join(filter(None, match.group("before", "domain", "after")))
            roles[name] = Role(next(filter(match.group, _WORDS)), domain)
    plain = {name: role for name, role in roles.items() if role.domain.upper() in ("", "A", "B")}
    if _several(plain):
        roles = plain
    elif len({role.domain for role in roles.values()}) == len(set(roles.values())):
        return {}  # No two splits share their other words.
    else:
        splits_of: dict[str, set[str]] = {}
        for role in roles.values():
            splits_of.setdefault(role.domain, set()).add(role.split)
        roles = {name: role for name, role in roles.items() if len(splits_of[role.domain]) > 1}
    domains = {role.domain for role in roles.values() if role.split == "train"}
    if not domains and len(roles) < len(names):
        return {}
    return {
        name: Role(split, domain * (len(domains) != 1)) for name, (split, domain) in roles.items()
    }


def _several(roles: dict[str, Role]) -> bool:
    return len({role.split for role in roles.values()}) > 1
