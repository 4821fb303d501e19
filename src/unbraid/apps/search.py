"""Finding the images whose codes are nearest a query's."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.apps.arguments import code_names, one_image
from unbraid.apps.encode import encode_set
from unbraid.codes import CodeChoice, Codes
from unbraid.data.cache import store
from unbraid.data.cache.pack import pack_key
from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import ImagesLike
from unbraid.data.sources.listing import list_files
from unbraid.data.sources.memory import DataLike, as_source
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath
from unbraid.model import Model, as_model
from unbraid.outputs import output_file
from unbraid.pictures.files import PICTURE_SUFFIXES, save_picture
from unbraid.pictures.sheets import contact_sheet
from unbraid.storage import read_tensors, write_tensors

_MOST_DRAWN = 100


@dataclass(frozen=True)
class Match:
    name: str
    """Relative to the data. An image in memory is named by its number."""
    distance: float
    """One less the cosine: 0 for equal codes, and about 1 for unrelated ones."""
    index: int
    """The image's place in the data, in natural order or as given."""


class Index:
    """The codes of any data that `train` takes, cached until it or the model changes."""

    def __init__(self, model: Model | AnyPath, data: DataLike, *, find: bool = True) -> None:
        self.model, self.source = as_model(model).finding(find), as_source(data)
        self.names, self.codes = self._cached_codes()
        self._points: dict[str, Tensor] = {}

    @cached_property
    def images(self) -> ImageSet:
        return self.model.open(self.source)

    def search(self, query: ImagesLike, by: CodeChoice = "object", top: int = 10) -> list[Match]:
        """The nearest first. `by` is a code's name, or `object` for all but content."""
        if top < 1:
            raise UnbraidError(f"--top is {top}, and must be 1 or more.")
        if by not in self._points:
            self._points[by] = directions(self.model, self.codes, by)
        asked = directions(self.model, self.model.encode(one_image(self.model, query, "QUERY")), by)
        cosines, places = (self._points[by] @ asked[0]).topk(min(top, len(self.names)))
        found = sorted(zip((1 - cosines).clamp(min=0).tolist(), places.tolist(), strict=True))
        return [Match(self.names[place], distance, place) for distance, place in found]

    def draw(self, query: ImagesLike, matches: list[Match], one_pose: bool) -> Tensor:
        """The query and its matches and, with `one_pose`, all of them in the query's pose."""
        places = [match.index for match in matches[:_MOST_DRAWN]]
        row = torch.cat([one_image(self.model, query, "QUERY"), self.images.images(places)])
        rows = [row, self.model.translate(row[:1], row)] if one_pose else [row]
        return contact_sheet(torch.cat(rows), len(row))

    def _cached_codes(self) -> tuple[list[str], Codes]:
        with list_files(self.source, containers=True) as listing:
            files = pack_key(listing.files, self.model.framing)
        weights = self.model.checksum()
        key = hashlib.blake2b(
            f"codes {files} {weights} {self.model.subject}".encode(), digest_size=16
        ).hexdigest()
        with store.entry(key) as path:
            with suppress(UnbraidError):  # Missing or damaged.
                tensors, facts = read_tensors(path)
                return facts["names"], Codes(**tensors)
            codes = encode_set(self.model, self.images)
            write_tensors(path, codes.present(), names=self.images.names)
        return self.images.names, codes


def directions(model: Model, codes: Codes, by: str) -> Tensor:
    """Unit vectors from the training images' mean code. Several codes count equally."""
    own, typical = codes.present(), model.code_bank.samples.present()
    parts = [F.normalize(own[name] - typical[name].mean(0)) for name in code_names(model, by)]
    return F.normalize(torch.cat(parts, dim=1))


def search(
    model: Model | AnyPath,
    query: ImagesLike,
    data: DataLike,
    *,
    by: CodeChoice = "object",
    top: int = 10,
    out: AnyPath | None = None,
    force: bool = False,
    find: bool = True,
    subject: int = 1,
) -> list[Match]:
    """The images of `data` nearest `query`, drawn in the picture file `out` if that is given.

    For many queries, make an `Index` once: this checks every file for changes each time.
    `subject` chooses among the query's.
    """
    model = as_model(model).finding(find)
    path = None if out is None else output_file(out, PICTURE_SUFFIXES, [model, query, data], force)
    code_names(model, by)
    image, index = one_image(model.finding(find, subject), query, "QUERY"), Index(model, data)
    matches = index.search(image, by, top)
    if path is not None:
        save_picture(index.draw(image, matches, one_pose=by != "content"), path)
    return matches
