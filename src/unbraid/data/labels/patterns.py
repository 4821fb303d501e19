"""Labels and poses in file names, read by a pattern such as obj{label}__{pose}.png."""

import re
import unicodedata
from collections.abc import Sequence

from unbraid.data.decode import IMAGE_SUFFIXES
from unbraid.errors import UnbraidError

_FIELD = re.compile(r"\{\w*\}")
_WILDCARDS = {"*": "[^/]*?", "#": r"\d+"}


def is_pattern(text: str) -> bool:
    return bool(_FIELD.search(text))


def read_pattern(pattern: str, field: str, names: Sequence[str]) -> dict[str, str]:
    """What {} or {`field`} stands for in each name that fits. Several are joined by commas."""
    pieces = []
    for piece in re.split(r"(\{\w*\}|\*|#)", _stem(pattern)):
        if piece in ("{}", f"{{{field}}}"):
            pieces.append("([^/]+?)")
        else:
            pieces.append(
                "[^/]+?" if is_pattern(piece) else _WILDCARDS.get(piece, re.escape(piece))
            )
    expression = re.compile(f"(?:^|/){''.join(pieces)}$", re.IGNORECASE)
    if not expression.groups:
        raise UnbraidError(f"The pattern '{pattern}' needs {{}} or {{{field}}} for the {field}.")
    matches = {name: expression.search(_stem(name)) for name in names}
    if not any(matches.values()):
        raise UnbraidError(
            f"The pattern '{pattern}' fits no file name, such as {names[0]}. In it, {{}} is the "
            f"{field}, # any number and * anything."
        )
    return {name: ",".join(match.groups()) for name, match in matches.items() if match}


def _stem(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    return name.rpartition(".")[0] if name.lower().endswith((*IMAGE_SUFFIXES, ".*")) else name
