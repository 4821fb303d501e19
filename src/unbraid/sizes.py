"""A picture's size: one number for a square, else its width and its height."""

import re
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator

Size: TypeAlias = int | tuple[int, int]
SizeLike: TypeAlias = Size | str
"""Also as users type it: `64` or `64x128`."""

SHORTEST, LONGEST, MOST_OBLONG = 8, 1024, 8


def sides(size: Size) -> tuple[int, int]:
    """The width and the height."""
    return (size, size) if isinstance(size, int) else size


def area(size: Size) -> int:
    width, height = sides(size)
    return width * height


def aspect_of(size: Size) -> float:
    width, height = sides(size)
    return width / height


def size_of(width: int, height: int) -> Size:
    return width if width == height else (width, height)


def size_text(size: Size) -> str:
    return str(size) if isinstance(size, int) else f"{size[0]}x{size[1]}"


def parse_size(value: Any) -> Size:
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"\s*(\d{1,9})(?:\.0)?\s*(?:[xX\u00d7*,]\s*(\d{1,9})\s*)?", text)
    if match is None:
        raise ValueError("write a side, such as 64, or WIDTHxHEIGHT, such as 64x128")
    width, height = int(match[1]), int(match[2] or match[1])
    short, long = sorted((width, height))
    if short < SHORTEST or long > LONGEST:
        raise ValueError(f"a side must be from {SHORTEST} to {LONGEST}")
    if long > MOST_OBLONG * short:
        raise ValueError(f"one side can be at most {MOST_OBLONG} times the other")
    return size_of(width, height)


CheckedSize: TypeAlias = Annotated[Size, BeforeValidator(parse_size)]
