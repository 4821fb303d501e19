"""The rule that turns any picture into what a model sees."""

import math
from collections import Counter
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from unbraid.settings import Settings
from unbraid.sizes import LONGEST, CheckedSize, aspect_of, sides, size_of

OBLONG = 1.3
Channel = Annotated[int, Field(ge=0, le=255)]


class Window(Settings):
    """A data set's standard centre crop, applied to pictures of that set's proportions."""

    source: tuple[PositiveInt, PositiveInt]
    """Width and height of the set's own pictures."""
    side: int = Field(gt=0)

    def fits(self, size: tuple[int, int]) -> bool:
        """Whether `size` is the source's at some scale, to within a pixel."""
        return abs(size[0] * self.source[1] - size[1] * self.source[0]) < max(self.source)


class Framing(Settings):
    """Stored in the model, so that training and inference cannot disagree."""

    size: CheckedSize = 64
    """In pixels, from 8 to 1,024: the side of a square, or WIDTHxHEIGHT."""
    fit: Literal["crop", "pad", "stretch"] = "crop"
    """How a picture of another shape is given that one."""
    background: tuple[Channel, Channel, Channel] = (255, 255, 255)
    """The colour behind transparent pixels and padding."""
    window: Window | None = None
    """Set by a known layout, such as CelebA's central 128 pixels."""
    range: tuple[float, float] | None = None
    """The values of black and white in images of more than 8 bits. Unset, the data decides."""
    decoder: Literal[1, 2] = 2
    """The rules by which files become pixels. Models from before release 0.4 keep 1."""

    @field_validator("range")
    @classmethod
    def _rises(cls, levels: tuple[float, float] | None) -> tuple[float, float] | None:
        if levels and levels[0] >= levels[1]:
            raise ValueError("black must be below white, as in [0, 4095]")
        return levels


def own_shape(framing: Framing, sizes: Counter[tuple[int, int]]) -> Framing:
    """The framing in the pictures' proportions, if nearly all share oblong ones."""
    aspects = np.log([width / height for width, height in sizes.elements()])
    usual = float(np.median(aspects))
    alike = np.mean(np.abs(aspects - usual) < 0.15) >= 0.8
    if framing.window or not alike or abs(usual) < math.log(OBLONG):
        return framing
    short = min(sides(framing.size))
    long = min(4 * round(short * math.exp(abs(usual)) / 4), 4 * short, LONGEST)
    return framing.model_copy(
        update={"size": size_of(*((long, short) if usual > 0 else (short, long)))}
    )


def is_cut(framing: Framing, size: tuple[int, int]) -> bool:
    """Whether the framing drops much of a picture of that width and height."""
    if framing.fit != "crop" or (framing.window and framing.window.fits(size)):
        return False
    return abs(math.log(aspect_of(size) / aspect_of(framing.size))) >= math.log(OBLONG)
