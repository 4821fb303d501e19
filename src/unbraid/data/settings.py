"""How data is read and split."""

from typing import Literal

from pydantic import Field, field_validator

from unbraid.errors import UnbraidError
from unbraid.settings import Settings


class DataSettings(Settings):
    labels: str = "auto"
    """auto, none, folders[:DEPTH], FILE[:COLUMN], COLUMN, or a pattern such as {}_#.jpg."""
    poses: str | None = None
    """Equal for images in one pose: as for labels, and with COLUMN,COLUMN... for several."""
    classes: tuple[str, ...] = ()
    """If given, only these classes are kept."""
    keep_masks: bool = False
    """Whether to use segmentation masks as images."""
    holdout: float = 0.0
    """The share to keep out of training."""
    split_seed: int = 0
    """Decides which images are held out."""
    aside: int = Field(default=0, ge=0)
    """Where nothing is held out, at most this many images are kept back to judge the model by."""
    reader: Literal[1, 2] = 2
    """The rules by which folders and tables are read. Runs from before release 0.4 keep 1."""

    @field_validator("holdout")
    @classmethod
    def _is_a_share(cls, holdout: float) -> float:
        if not 0 <= holdout < 1:
            raise UnbraidError(
                f"--holdout is {holdout:g}, but must be a share below 1, such as 0.1 for a tenth."
            )
        return holdout
