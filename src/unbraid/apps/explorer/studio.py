"""What the explorer can draw. It knows nothing of HTTP."""

import itertools
import math
import threading
from collections import OrderedDict
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from unbraid.apps.search import directions
from unbraid.codes import Codes
from unbraid.data.decode import faults_of
from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import picture_as_image
from unbraid.errors import UnbraidError
from unbraid.model import Model
from unbraid.model.translation import Encoded
from unbraid.nn.linalg import pca
from unbraid.pictures.sheets import swap_grid

MOST_UPLOADS, DIRECTIONS, _MAP_SIDE = 256, 4, 12


class Picture(NamedTuple):
    name: str
    image: Tensor
    codes: Codes

    def encoded(self) -> Encoded:
        return Encoded(self.codes, self.image)


class Drawing(BaseModel):
    """One result, by the numbers of its two pictures."""

    model_config = ConfigDict(allow_inf_nan=False)

    a: int
    b: int
    content: float = Field(default=0, ge=0, le=1)
    """How far the content has gone from a's to b's."""
    rest: float = Field(default=1, ge=0, le=1)
    """How far the other codes have gone from a's to b's, or to the class's."""
    to: str | None = None
    sample: int = Field(default=0, ge=0, le=10**6)
    moves: list[Annotated[float, Field(ge=-4, le=4)]] = Field(default=[], max_length=3 * DIRECTIONS)
    """Deviations along the main directions, code after code."""


class Studio:
    """The data's pictures are numbered from 0 upwards, and uploads from -1 downwards."""

    def __init__(self, model: Model, data: ImageSet | None) -> None:
        self.model, self.data = model.drawing(), data
        self.uploads: OrderedDict[int, Picture] = OrderedDict()
        self.numbers, self.lock = itertools.count(-1, -1), threading.Lock()
        self.directions = {
            name: main_directions(code, DIRECTIONS)
            for name, code in model.code_bank.samples.present().items()
        }
        count = len(data) if data else 0
        self.shown = np.random.default_rng(0).permutation(count)[: _MAP_SIDE**2].tolist()
        self.known: dict[int, Picture] = {}

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.model.name,
            "method": self.model.method,
            "classes": self.model.classes,
            "directions": {name: len(rows) for name, rows in self.directions.items()},
            "pictures": [self._entry(number) for number in self.shown[:8]],
        }

    def add(self, name: str, content: bytes) -> dict[str, Any]:
        with faults_of(name):
            image = picture_as_image(content, name, self.model.framing, self.model.cropper)
        picture = Picture(name, image, self.model.encode(image))
        with self.lock:
            number = next(self.numbers)
            self.uploads[number] = picture
            if len(self.uploads) > MOST_UPLOADS:
                self.uploads.popitem(last=False)
        return {"number": number, "name": name}

    def picture(self, number: int) -> Picture:
        if self.data is not None and number in self.shown and number not in self.known:
            image = self.data.images([number])
            self.known[number] = Picture(self.data.names[number], image, self.model.encode(image))
        if (found := self.known.get(number) or self.uploads.get(number)) is None:
            raise UnbraidError("That picture is no longer here. Add it again.")
        return found

    def draw(self, asked: Drawing) -> Tensor:
        start, end = self.picture(asked.a).encoded(), self.picture(asked.b).encoded()
        if asked.to is not None:
            named = self.model.class_codes(asked.to, 1, asked.sample)
            end = Encoded(named.replace(content=end.codes.content))
        shares = dict.fromkeys(self.directions, asked.rest) | {"content": asked.content}
        # Moving both ends moves every point between them by as much.
        start, end = self._moved(start, asked.moves), self._moved(end, asked.moves)
        return self.model.translator.blend(start, end, shares)[0]

    def _moved(self, picture: Encoded, moves: list[float]) -> Encoded:
        deviations = iter(moves)
        codes = {
            name: code + sum(next(deviations, 0) * step for step in self.directions[name])
            for name, code in picture.codes.present().items()
        }
        # Moved codes are no longer the picture's, so they draw alone.
        return Encoded(picture.codes.replace(**codes), None if any(moves) else picture.images)

    def grid(self, contents: list[int], styles: list[int]) -> Tensor:
        content, style = (
            torch.cat([self.picture(n).image for n in ns]) for ns in (contents, styles)
        )
        return swap_grid(self.model.translator, content, style)

    def map(self, by: Literal["content", "object"]) -> list[dict[str, Any] | None]:
        """A sample of the data on a square grid, row by row, with similar codes close together."""
        from scipy.optimize import linear_sum_assignment

        if not self.shown:
            return []
        codes = Codes.concatenate([self.picture(number).codes for number in self.shown])
        points, side = directions(self.model, codes, by), math.ceil(math.sqrt(len(self.shown)))
        plane = torch.zeros(len(points), 2)
        axes = main_directions(points, 2)
        plane[:, : len(axes)] = (points @ axes.T).argsort(0).argsort(0) * side / len(points)
        cells = torch.cartesian_prod(torch.arange(side), torch.arange(side)) + 0.5
        _, places = linear_sum_assignment(torch.cdist(plane.flip(1), cells).square())
        entries = dict(zip(places.tolist(), map(self._entry, self.shown), strict=True))
        return [entries.get(cell) for cell in range(side**2)]

    def _entry(self, number: int) -> dict[str, Any]:
        name = self.picture(number).name  # It may hold bytes that JSON cannot.
        return {"number": number, "name": name.encode(errors="backslashreplace").decode()}


def main_directions(codes: Tensor, count: int) -> Tensor:
    """Principal directions, as rows of one deviation's length."""
    centred = codes - codes.mean(0)
    if centred.shape[1] <= len(centred):
        variances, axes = pca(centred)
        rows = (axes * variances.clamp(min=0).sqrt()).T.float()
    else:  # A content map has thousands of columns, so the transpose's axes are the quicker way.
        rows = pca(centred.T)[1].T.float() @ centred / math.sqrt(len(centred))
    return rows.flip(0)[:count]
