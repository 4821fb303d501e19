"""What a model knows of its subject, and what it makes of the pictures that it is given."""

import hashlib
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import torch

from unbraid.console import announced
from unbraid.data.boxes import Box
from unbraid.data.cache import store
from unbraid.data.cache.pack import Pack, in_parallel, pack_key
from unbraid.data.crops import Crops, photos_in
from unbraid.data.decode import Original, Photo, Unreadable, frame, frame_box, read_photo
from unbraid.data.framing import Framing
from unbraid.data.imageset import to_float
from unbraid.data.sources.files import File
from unbraid.errors import UnbraidError
from unbraid.sizes import aspect_of
from unbraid.storage import checksum, read_tensors, write_tensors
from unbraid.subject.features import PatchFeatures
from unbraid.subject.finder import WORKING_SIDE, Finder, Subject
from unbraid.subject.gate import Gate
from unbraid.subject.templates import Templates

NO_SUBJECT = "no subject of the right kind was found (--no-find takes it as it is framed)"
TAKE_THE_NEXT = " --subject 2 takes the next."
_ALREADY_FRAMED, _UPRIGHT, _OWN_KIND = 0.75, 15.0, 0.5
_FEWEST_CACHED, _SEVERAL_NAMED, _GATE_BATCH = 8, 5, 256


@dataclass(frozen=True)
class Location:
    """What is kept of a search. Without a box, the picture is used as it is framed."""

    box: Box | None
    score: float = 1.0
    count: int = 1


class Locator:
    def __init__(
        self,
        templates: Templates,
        extractor: Callable[[], PatchFeatures],
        gate: Gate | None = None,
        usual_size: tuple[int, int] | None = None,
    ) -> None:
        """`extractor` is called only once a picture needs a search. `usual_size` is the width and
        height of the training images, if they had one."""
        self.templates, self._extractor = templates, extractor
        self.gate, self.usual_size = gate, usual_size
        self._searching = threading.Lock()  # One search uses all cores.

    @cached_property
    def finder(self) -> Finder:
        return Finder(self._extractor(), self.templates)

    @cached_property
    def checksum(self) -> int:
        return checksum(self.templates.tensors(), self.templates.facts())

    def subject(self, photo: Photo, rank: int = 1) -> Subject | None:
        """In pixels of the original, of which the photo may be a draft."""
        with self._searching:
            found = self.finder.find(photo.image, rank)
        return found and found.scaled(photo.size[0] / photo.image.width)

    def crops(self, files: Sequence[File], pack: Pack, rank: int = 1) -> Crops:
        """A `Cropper` that leaves alone what is already framed."""
        found = {} if pack.known_layout else self.locations(files, pack, rank)
        return as_crops(files, found, rank, TAKE_THE_NEXT)

    def locations(
        self, files: Sequence[File], pack: Pack, rank: int = 1
    ) -> dict[int, Location | None]:
        """By the files' numbers, for those that need a search."""
        doubtful = self._doubtful(pack)
        found = self.locate([files[number] for number in doubtful], pack.framing, rank, True)
        return dict(zip(doubtful, found, strict=True))

    def locate(
        self, files: Sequence[File], framing: Framing, rank: int = 1, keep_framed: bool = False
    ) -> list[Location | None]:
        """Each file's subject, from the cache if these files were searched before."""
        if len(files) < _FEWEST_CACHED:
            return self._locate(files, framing, rank, keep_framed)
        any_size = framing.model_copy(update={"size": 8})
        recipe = "boxes", pack_key(files, any_size), self.checksum, rank, keep_framed
        with store.entry(
            hashlib.blake2b(ascii(recipe).encode(), digest_size=16).hexdigest()
        ) as path:
            with suppress(UnbraidError):  # Missing or damaged.
                return [from_json(entry) for entry in read_tensors(path)[1]["found"]]
            found = self._locate(files, framing, rank, keep_framed)
            write_tensors(path, {}, found=[to_json(location) for location in found])
        return found

    def _locate(
        self, files: Sequence[File], framing: Framing, rank: int, keep_framed: bool
    ) -> list[Location | None]:
        def read(number: int, source: Original) -> Photo | None:
            try:
                return read_photo(source, framing, files[number].name, WORKING_SIDE)
            except Unreadable:  # It has changed since it was packed.
                return None

        def locate(photo: Photo) -> Location | None:
            frame = frame_box(photo.size, framing) if keep_framed else None
            return self._location(photo, rank, frame)

        if not files:
            return []
        # Only the decoding is spread: each thread that searched would bring its own team.
        with closing(in_parallel(files, read)) as results:
            photos = (one.result() for one in announced(results, len(files), "Finding subjects"))
            return [None if photo is None else locate(photo) for photo in photos]

    def location(self, photo: Photo, framing: Framing, rank: int = 1) -> Location | None:
        """Of one whole picture, as `crops` would decide it."""
        if self.gate is not None and self._has_our_shape(photo.size):
            image = to_float(torch.tensor(frame(photo, framing))[None])
            if self.gate.passes(image, torch.tensor([photo.size == self.usual_size])):
                return Location(None)
        return self._location(photo, rank, frame_box(photo.size, framing))

    def _location(self, photo: Photo, rank: int, frame: Box | None) -> Location | None:
        if frame is not None and self._has_our_shape(photo.size):
            with self._searching:
                if self.finder.is_framed(
                    photo.image, frame.scaled(photo.image.width / photo.size[0])
                ):
                    return Location(None)
        if (found := self.subject(photo, rank)) is None:
            return None
        near = frame is not None and frame.overlap(found.box) > _ALREADY_FRAMED
        box = None if near and abs(found.box.tilt) < _UPRIGHT else found.box
        return Location(box, found.score, found.count)

    def _has_our_shape(self, size: tuple[int, int]) -> bool:
        shapes = [self.templates.aspect, *map(aspect_of, filter(None, [self.usual_size]))]
        return any(abs(math.log(aspect_of(size) / shape)) < 0.1 for shape in shapes)

    def _doubtful(self, pack: Pack) -> list[int]:
        """The photos that the gate does not pass."""
        places = photos_in(pack)
        if self.gate is None:
            return list(places)
        sizes = {
            file: (pack.rows[row].width, pack.rows[row].height) for file, row in places.items()
        }
        shaped = [file for file, size in sizes.items() if self._has_our_shape(size)]
        passed = set[int]()
        for start in range(0, len(shaped), _GATE_BATCH):
            some = shaped[start : start + _GATE_BATCH]
            images = to_float(
                torch.from_numpy(pack.pixels[np.array([places[file] for file in some])])
            )
            like = torch.tensor([sizes[file] == self.usual_size for file in some])
            passed.update(compress(some, self.gate.passes(images, like).tolist()))
        return [file for file in places if file not in passed]


def of_own_kind(found: Sequence[Location | None]) -> list[Location | None]:
    """In the photos from which the subject was learned, a distant likeness is a stray."""
    return [place if place and place.score >= _OWN_KIND else None for place in found]


def check_rank(rank: int) -> None:
    if not isinstance(rank, int) or rank < 1:
        raise UnbraidError(f"--subject is {rank!r}. Count from 1, which is the most prominent.")


def as_crops(
    files: Sequence[File], found: Mapping[int, Location | None], rank: int = 1, advice: str = ""
) -> Crops:
    """`advice` ends the note on pictures with several subjects."""
    crops, several = Crops(), []
    for number, location in found.items():
        if location is None:
            crops.refused[number] = (
                NO_SUBJECT if rank == 1 else f"it shows no subject number {rank}"
            )
            continue
        if location.box is not None:
            crops.boxes[number] = location.box
        if location.count > 1:
            several.append(f"{files[number].name} ({location.count})")
    if several and rank == 1:
        more = f" and {len(several) - _SEVERAL_NAMED:,} more" * (len(several) > _SEVERAL_NAMED)
        crops.notes.append(
            f"There are several subjects in {', '.join(several[:_SEVERAL_NAMED])}{more}. "
            f"The most prominent is used.{advice}"
        )
    return crops


def to_json(location: Location | None) -> Any:
    return location and astuple(location)


def from_json(entry: Any) -> Location | None:
    return entry and Location(entry[0] and Box(*entry[0]), *entry[1:])
