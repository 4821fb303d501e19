"""A picture's size: one number for a square, else its width and its height."""

import re
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator

from unbraid.errors import UnbraidError

Size: TypeAlias = int | tuple[int, int]
SizeLike: TypeAlias = Size | str
"""Also as users type it: `64` or `64x128`."""

SHORTEST, LONGEST, MOST_OBLONG = 8, 1024, 8
_LONGEST_RESULT = 4096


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


def parse_size(value: Any, longest: int = LONGEST) -> Size:
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"\s*(\d{1,9})(?:\.0)?\s*(?:[xX\u00d7*,]\s*(\d{1,9})\s*)?", text)
    if match is None:
        raise ValueError("write a side, such as 64, or WIDTHxHEIGHT, such as 64x128")
    width, height = int(match[1]), int(match[2] or match[1])
    short, long = sorted((width, height))
    if short < SHORTEST or long > longest:
        raise ValueError(f"a side must be from {SHORTEST} to {longest}")
    if long > MOST_OBLONG * short:
        raise ValueError(f"one side can be at most {MOST_OBLONG} times the other")
    return size_of(width, height)


CheckedSize: TypeAlias = Annotated[Size, BeforeValidator(lambda value: parse_size(value))]


def in_proportion(asked: SizeLike, own: Size) -> Size:
    """A size for results, in the proportions of `own`. A single number is the shorter side."""
    try:
        size = parse_size(asked, _LONGEST_RESULT)
    except ValueError as error:
        raise UnbraidError(f"--size is {asked!r:.40}: {error}.") from None
    width, height = sides(own)
    scale = min(sides(size)) / min(width, height)
    if isinstance(size, int):
        return size_of(round(width * scale), round(height * scale))
    if abs(aspect_of(size) / aspect_of(own) - 1) > 0.02:
        raise UnbraidError(f"--size must have the model's proportions, {width} to {height}.")
    return size
