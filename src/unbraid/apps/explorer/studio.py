"""Swaps, the codes' main directions, and the map. It knows nothing of HTTP."""

import math
from typing import Annotated, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from unbraid.apps.explorer.library import Library
from unbraid.apps.search import directions
from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.model import Model
from unbraid.model.translation import Encoded
from unbraid.nn.linalg import pca
from unbraid.pictures.resizing import resized
from unbraid.pictures.sheets import swap_grid

DIRECTIONS = 4
END_DEVIATIONS = 1.5
Moves = Annotated[list[Annotated[float, Field(ge=-4, le=4)]], Field(max_length=3 * DIRECTIONS)]
"""Deviations along the main directions, code after code."""


class Drawing(BaseModel):
    """One swap: the picture `b` in the pose of the picture `a`."""

    model_config = ConfigDict(allow_inf_nan=False)

    a: str
    b: str
    content: float = Field(default=0, ge=0, le=1)
    """How far the content has gone from a's to b's."""
    style: float = Field(default=1, ge=0, le=1)
    """How far the other codes have gone from a's to b's, or to the class's."""
    to: str | None = None
    sample: int = Field(default=0, ge=0, le=10**6)
    moves: Moves = []


class Studio:
    def __init__(self, model: Model, data: ImageSet | None) -> None:
        self.model, self.library = model, Library(model, data)
        self.translator, self.shown = self.library.swapping.translator, list(self.library.rows)
        kept = model.code_bank.samples
        self.directions = {
            name: main_directions(code, DIRECTIONS) for name, code in kept.present().items()
        }
        self.typical = kept.map(lambda code: code.mean(0, keepdim=True))

    def draw(self, asked: Drawing) -> Tensor:
        start, end = self.library.picture(asked.a).encoded, self.library.picture(asked.b).encoded
        if asked.to is not None:
            named = self.model.class_codes(asked.to, 1, asked.sample)
            end = Encoded(named.replace(content=end.codes.content))
        if any(asked.moves):
            # Moving both ends moves every point between them by as much. Moved codes are no
            # longer a picture's, so they draw alone.
            start, end = (Encoded(self.moved(one.codes, asked.moves)) for one in (start, end))
        shares = dict.fromkeys(self.directions, asked.style) | {"content": asked.content}
        return self.translator.blend(start, end, shares)[0]

    def moved(self, codes: Codes, moves: list[float]) -> Codes:
        deviations = iter(moves)
        changed = {
            name: code + sum(next(deviations, 0) * step for step in self.directions[name])
            for name, code in codes.present().items()
        }
        return codes.replace(**changed)

    def end_of(self, direction: int, sign: int) -> Tensor:
        """A typical subject, some way along a direction. They are counted as in `Moves`."""
        moves = [0.0] * direction + [sign * END_DEVIATIONS]
        return self.model.translator.decode(self.moved(self.typical, moves))

    def subject(self, key: str) -> Tensor:
        images = self.library.picture(key).encoded.images
        assert images is not None
        return images

    def grid(self, poses: list[str], styles: list[str]) -> Tensor:
        content, style = (
            torch.cat([resized(self.subject(key), self.translator.size) for key in keys])
            for keys in (poses, styles)
        )
        return swap_grid(self.translator, content, style)

    def map(self, by: Literal["content", "object"]) -> list[str | None]:
        """A sample of the data on a square grid, row by row, with similar codes close together."""
        from scipy.optimize import linear_sum_assignment

        if not self.shown:
            return []
        codes = Codes.concatenate([self.library.picture(key).encoded.codes for key in self.shown])
        points, side = directions(self.model, codes, by), math.ceil(math.sqrt(len(self.shown)))
        plane = torch.zeros(len(points), 2)
        axes = main_directions(points, 2)
        plane[:, : len(axes)] = (points @ axes.T).argsort(0).argsort(0) * side / len(points)
        cells = torch.cartesian_prod(torch.arange(side), torch.arange(side)) + 0.5
        _, places = linear_sum_assignment(torch.cdist(plane.flip(1), cells).square())
        keys = dict(zip(places.tolist(), self.shown, strict=True))
        return [keys.get(cell) for cell in range(side**2)]


def main_directions(codes: Tensor, count: int) -> Tensor:
    """Principal directions, as rows of one deviation's length."""
    centred = codes - codes.mean(0)
    if centred.shape[1] <= len(centred):
        variances, axes = pca(centred)
        rows = (axes * variances.clamp(min=0).sqrt()).T.float()
    else:  # A content map has thousands of columns, so the transpose's axes are the quicker way.
        rows = pca(centred.T)[1].T.float() @ centred / math.sqrt(len(centred))
    return rows.flip(0)[:count]
