"""The rule that turns any picture into the square that a model sees."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, field_validator

from unbraid.settings import Settings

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

    size: int = Field(default=64, ge=8, le=1024)
    """Side of the square, in pixels."""
    fit: Literal["crop", "pad", "stretch"] = "crop"
    """How a picture that is not square becomes one."""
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
