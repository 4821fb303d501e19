"""The methods, by name."""

from typing import Any

from unbraid.errors import UnbraidError
from unbraid.methods.base import Method
from unbraid.methods.dismo import Dismo
from unbraid.methods.lord import Lord
from unbraid.methods.overlord import Overlord

METHODS: dict[str, type[Method[Any]]] = {method.name: method for method in (Dismo, Lord, Overlord)}


def method_named(name: object) -> type[Method[Any]]:
    if not isinstance(name, str) or name not in METHODS:
        raise UnbraidError(f"There is no method {name!r:.60}. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
