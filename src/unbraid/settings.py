"""The base of every typed group of settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from unbraid.errors import UnbraidError

# Bounded, so that no file of settings can ask for a network without end.
Width = Annotated[int, Field(ge=1, le=4096)]
Widths = Annotated[tuple[Width, ...], Field(min_length=1, max_length=12)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Immutable, and strict about names so that a misspelt setting is never ignored."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    if not TYPE_CHECKING:  # Editors make the signature from the fields.

        def __init__(self, /, **values: Any) -> None:
            with _explained(f"Bad setting in {type(self).__name__}"):
                super().__init__(**values)

        # Or pydantic would call it for nested groups too, whose faults would lose their place.
        __init__.__pydantic_base_init__ = True

    def changes(self) -> dict[str, Any]:
        """Only the settings that were given, under dotted names. Groups count field by field."""
        given = {name: value for name, value in self if name in self.model_fields_set}
        groups = {name: x.changes() for name, x in given.items() if isinstance(x, Settings)}
        return to_jsonable_python(flatten(given | groups))

    def unused(self) -> dict[str, str]:
        """The settings and groups that the others leave without effect, each with the reason."""
        return {
            f"{name}.{inner}": reason
            for name, group in self
            if isinstance(group, Settings)
            for inner, reason in group.unused().items()
        }

    def all_but(self, *names: str) -> list[str]:
        return [name for name in type(self).model_fields if name not in names]

    def refuse_unused(self, given: Mapping[str, Any], before: Mapping[str, Any]) -> None:
        """Fail if one of the dotted settings `given` departs from `before` to no effect."""
        unused = self.unused()
        for name, value in to_jsonable_python(dict(given)).items():
            switched_off = name.endswith(".weight") and value == 0
            if switched_off or value == to_jsonable_python(before.get(name)):
                continue
            for group, reason in unused.items():
                if name == group or name.startswith(f"{group}."):
                    raise UnbraidError(
                        f"The setting {name} would have no effect, since {reason}. Leave it out."
                    )


def when(condition: object, reason: str, *names: str) -> dict[str, str]:
    """A part of `Settings.unused`."""
    return dict.fromkeys(names, reason) if condition else {}


S = TypeVar("S", bound=Settings)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested tables. A later key wins."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *tables, name = key.split(".")
        place = nested
        for table in tables:
            if not isinstance(place.get(table), dict):
                place[table] = {}
            place = place[table]
        place[name] = value
    return nested


def validate(kind: type[S], values: Any, where: str) -> S:
    """Build settings, or fail with one message that names every wrong one."""
    with _explained(where):
        return kind.model_validate(values)


@contextmanager
def _explained(where: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = "; ".join(map(_described, error.errors()[:5]))
        raise UnbraidError(f"{where}: {faults}.") from None


def _described(fault: ErrorDetails) -> str:
    name = ".".join(map(str, fault["loc"]))
    if fault["type"] == "missing":
        return f"{name} is missing"
    if fault["type"] == "extra_forbidden":
        return f"there is no setting '{name}'"
    if not name:  # A rule that joins several settings.
        return fault["msg"].removeprefix("Value error, ")
    return f"{name} is {fault['input']!r:.60} ({fault['msg']})"
