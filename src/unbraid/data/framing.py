"""The rule that turns any picture into the square that a model sees."""

from typing import Annotated, Literal

from pydantic import Field

from unbraid.settings import Settings

Channel = Annotated[int, Field(ge=0, le=255)]


class Window(Settings):
    """A data set's standard centre crop, applied to pictures of exactly that set's size."""

    source: tuple[int, int]
    """Width and height of the pictures that it applies to."""
    side: int = Field(gt=0)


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
    decoder: Literal[1, 2] = 2
    """The rules by which files become pixels. Models from before release 0.4 keep 1."""
