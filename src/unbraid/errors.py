"""The exceptions that users see."""

import difflib
from collections.abc import Iterable

from unbraid.flags import for_caller


class UnbraidError(Exception):
    """A problem that the user can put right. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return for_caller(super().__str__())


def nearest_names(name: str, known: Iterable[str], count: int = 5) -> str:
    """The known names most like `name`, quoted, for an error message."""
    by_likeness = sorted(
        known, key=lambda other: -difflib.SequenceMatcher(None, name.lower(), other.lower()).ratio()
    )
    return ", ".join(f"'{other}'" for other in by_likeness[:count])


class Interrupted(KeyboardInterrupt):
    """Training was asked to stop, and has saved. The message says how to go on."""
