"""The pictures and clips that the page can name. A key stands for its content, so it means the
same after a restart."""

import hashlib
import io
import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from unbraid.data.boxes import Box, cut_out
from unbraid.data.decode import Photo, faults_of, frame_box, read_photo
from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import as_images
from unbraid.errors import UnbraidError
from unbraid.model import Model
from unbraid.model.puppet import Shot
from unbraid.model.translation import Encoded
from unbraid.pictures.files import to_pil
from unbraid.sizes import sides
from unbraid.subject.locator import Location

T = TypeVar("T")
_MOST_PICTURES, _MOST_FILES, _MOST_SAMPLES = 256, 8, 144
_DETAILED_SIDE = 192


class Gone(UnbraidError):
    """The page has its own copy of an upload, and answers this by sending it again."""

    def __init__(self, key: str) -> None:
        super().__init__("That picture is no longer here. Add it again.")
        self.key = key


class Recent(Generic[T]):
    """Keeps what was used last."""

    def __init__(self, most: int) -> None:
        self.most, self.items, self.lock = most, OrderedDict[str, T](), threading.Lock()

    def __setitem__(self, key: str, item: T) -> None:
        with self.lock:
            self.items[key] = item
            self.items.move_to_end(key)
            if len(self.items) > self.most:
                self.items.popitem(last=False)

    def __getitem__(self, key: str) -> T:
        with self.lock:
            if key not in self.items:
                raise Gone(key)
            self.items.move_to_end(key)
            return self.items[key]


class Upload(NamedTuple):
    name: str
    content: bytes

    def key(self, subject: int = 1) -> str:
        return f"{hashlib.blake2b(self.content, digest_size=12).hexdigest()}-{subject}"


@dataclass(frozen=True)
class Picture:
    image: Tensor
    """The subject, at the model's size."""
    encoded: Encoded
    """Its codes, and the subject at the size of a swap."""
    box: Box
    subjects: int
    """How many the whole picture shows. With none, it is taken as it is framed."""


class Library:
    def __init__(self, model: Model, data: ImageSet | None) -> None:
        self.model, self.data = model, data
        self.has_detail = model.translator.networks.detail is not None
        enlarged = self.has_detail and min(sides(model.size)) < _DETAILED_SIDE
        self.swapping = model.drawing(_DETAILED_SIDE if enlarged else None)
        self.files, self.pictures = Recent[Upload](_MOST_FILES), Recent[Picture](_MOST_PICTURES)
        self.rows = _sample_rows(data) if data else {}
        self.samples: dict[str, Picture] = {}

    def sample_names(self) -> dict[str, str]:
        names = self.data.names if self.data else []  # They may hold bytes that JSON cannot.
        return {
            key: names[row].encode(errors="backslashreplace").decode()
            for key, row in self.rows.items()
        }

    def add(self, upload: Upload, subject: int = 1) -> str:
        """Finds the subject of that rank, and returns its key."""
        model, photo = self.model, self._read(upload)
        found: Location | None = Location(None)
        if model.locator is not None and model.subject is not None:
            found = model.locator.location(photo, model.framing, subject)
        box = found.box if found else None
        image, large = (
            cut_out(photo.image, box, *sides(framing.size))
            if box
            else as_images(photo.image, framing)
            for framing in (model.framing, self.swapping.framing)
        )
        encoded = Encoded(model.translator.encode(image), large)
        box = box or frame_box(photo.size, model.framing)
        key = upload.key(subject)
        self.files[key] = upload
        self.pictures[key] = Picture(image, encoded, box, found.count if found else 0)
        return key

    def picture(self, key: str) -> Picture:
        if self.data is None or key not in self.rows:
            return self.pictures[key]
        if key not in self.samples:
            image, (width, height) = self.data.images([self.rows[key]]), sides(self.model.size)
            whole = Box(width / 2, height / 2, width, height)
            self.samples[key] = Picture(image, self.model.translator.read(image), whole, 1)
        return self.samples[key]

    def shot(self, key: str) -> Shot:
        """The whole picture. One of the data is only what the model sees, never its file."""
        picture = self.picture(key)
        whole = to_pil(picture.image[0]) if key in self.rows else self._read(self.files[key]).image
        return Shot(whole, picture.box)

    def _read(self, upload: Upload) -> Photo:
        with faults_of(upload.name):
            return read_photo(io.BytesIO(upload.content), self.model.framing, upload.name)


def _sample_rows(data: ImageSet) -> dict[str, int]:
    rows = np.random.default_rng(0).permutation(len(data))[:_MOST_SAMPLES].tolist()
    return {f"data-{row}-{data.hashes[row]:x}": row for row in rows}
