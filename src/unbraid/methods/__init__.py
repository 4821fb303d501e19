"""The methods, by name."""

from typing import Any

from unbraid.methods.base import Method
from unbraid.methods.dismo import Dismo
from unbraid.methods.lord import Lord
from unbraid.methods.overlord import Overlord

METHODS: dict[str, type[Method[Any]]] = {method.name: method for method in (Dismo, Lord, Overlord)}
