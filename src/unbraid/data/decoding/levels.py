"""Pixels of more than 8 bits, and the range of their values that runs from black to white."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Range = tuple[float, float]

_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_STRAY_SHARE = 0.001
_STRAY_FACTOR = 4


class Extent(NamedTuple):
    """The values that one picture holds."""

    lowest: float
    low: float
    """With `high`, the bounds of all but the most extreme pixels."""
    high: float
    highest: float
    integers: bool


@dataclass(frozen=True)
class Samples:
    """A picture's values as they are stored."""

    values: NDArray[Any]
    """H x W x 1 or H x W x 3."""
    alpha: NDArray[Any] | None = None
    """H x W, opaque at 1.0 or at the greatest integer of its type."""
    premultiplied: bool = False
    white_is_zero: bool = False

    @property
    def is_deep(self) -> bool:
        return self.values.dtype not in (np.uint8, np.bool_)

    def extent(self) -> Extent | None:
        """None if there is no range to find: the values are bytes, or none is a number."""
        if not self.is_deep or not (finite := self.values[np.isfinite(self.values)]).size:
            return None
        shares = [0, _STRAY_SHARE, 1 - _STRAY_SHARE, 1]
        bounds = np.quantile(finite, shares, method="nearest", overwrite_input=True)
        return Extent._make([*map(float, bounds), finite.dtype.kind != "f"])

    def image(self, levels: Range) -> Image.Image:
        """In 8 bits. `levels` applies to deep values only."""
        pixels = _scaled(self.values, levels if self.is_deep else _whole_range(self.values))
        pixels = 255 - pixels if self.white_is_zero else pixels
        if self.alpha is not None:
            pixels = np.dstack([pixels, _scaled(self.alpha, _whole_range(self.alpha))])
        mode = "L" if self.values.shape[2] == 1 else "RGB"
        mode += "" if self.alpha is None else "a" if self.premultiplied else "A"
        image = Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
        return image.convert(mode.upper()) if self.premultiplied else image


def choose_range(extents: Sequence[Extent]) -> Range:
    """The usual range that the values fill fairly well, such as 12 bits. Else their own bounds."""
    lowest, low, high, highest, integers = zip(*extents, strict=True)
    black, white = min(lowest), max(highest)
    # A hot pixel, or a mark for missing data, must not leave all else grey.
    if 0 < _STRAY_FACTOR * (max(high) - min(low)) < white - black:
        black, white = min(low), max(high)
    usual = next((usual for usual in _USUAL_WHITES if black >= 0 and white <= usual), None)
    # Floats have no depth in bits, so they must come closer to any white but 1.
    least = 1 / 3 if all(integers) or usual == 1 else 3 / 4
    if usual and (black == white or white - black >= least * usual):
        return 0.0, float(usual)
    return (black, white) if black < white else (min(black, 0.0), max(white, 0.0))


def describe_range(extents: Sequence[Extent], given: Range | None) -> str:
    black, white = given or choose_range(extents)
    note = f"Images of over 8 bits: {len(extents):,}. Black is {black:g} and white is {white:g}"
    low, high = min(extent.low for extent in extents), max(extent.high for extent in extents)
    if given is None:
        return f"{note}, as found from the data. The setting framing.range overrides this."
    if low < black or high > white:
        return f"{note}, which clips their values of {low:g} to {high:g}."
    return f"{note}."


def _whole_range(values: NDArray[Any]) -> Range:
    return 0, np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1


def _scaled(values: NDArray[Any], levels: Range) -> NDArray[np.uint8]:
    black, white = levels
    if values.dtype == np.uint8:
        return values
    scaled = values.astype(np.promote_types(values.dtype, np.float32))
    with np.errstate(over="ignore", invalid="ignore"):
        scaled -= black
        scaled *= 255 / (white - black)
    np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled)
    return scaled.round(out=scaled).astype(np.uint8)


def guess_white(image: Image.Image) -> Image.Image:
    """Deep grey as decoder 1 reads it: each picture takes the first usual white that fits."""
    values = np.asarray(image)
    levels = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    whites = {"F": (1.0, 255.0, 65535.0), "I": (65535.0, 2.0**31)}.get(image.mode, (65535.0,))
    brightest = float(levels.max())
    levels *= 255 / next((white for white in whites if brightest < 1.5 * white), brightest)
    grey = Image.fromarray(levels.round(out=levels).clip(0, 255, out=levels).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey
