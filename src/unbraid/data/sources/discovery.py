"""The usable images of one folder or archive, in natural order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from natsort import natsort_keygen, ns

from unbraid.data.cache.pack import Pack, Row
from unbraid.data.decoding.formats import why_unread
from unbraid.data.imageset import ImageSet
from unbraid.data.sources.files import File, Listing, Source
from unbraid.data.sources.subimages import may_hold_images
from unbraid.errors import UnbraidError

_natural = natsort_keygen(alg=ns.IGNORECASE)
_NO_IMAGE = "not an image"


def natural(name: str) -> tuple[object, str]:
    """A sort key under which 2.png comes before 10.png, folder by folder."""
    return _natural(name.replace("/", "\0")), name


class Picture(NamedTuple):
    name: str
    file: str
    row: int
    hash: int
    source_size: tuple[int, int]


@dataclass
class Found:
    pictures: list[Picture]
    skipped: list[tuple[str, str]]
    left_out: list[Picture]
    """Those of the skipped that could be read, but not cropped."""


def candidates(listing: Listing) -> list[File]:
    """The files worth decoding. A file that the user named is tried whatever it is called."""
    return [
        file
        for file in listing.files
        if listing.single or file.is_image or may_hold_images(file.name, listing.reader)
    ]


def gather(paths: Sequence[Source], listings: Sequence[Listing], pack: Pack) -> list[Found]:
    """Sort a pack of the listings' candidates back into what each path gave, which is never nil."""
    rows_of: dict[int, list[tuple[int, Row]]] = {}
    for position, row in enumerate(pack.rows):
        rows_of.setdefault(row.file, []).append((position, row))
    gathered, first = [], 0
    for path, listing in zip(paths, listings, strict=True):
        files = candidates(listing)
        faults, theirs, ours = list(listing.skipped), list[Picture](), list[Picture]()
        left_out = list[Picture]()
        for number, file in enumerate(files, first):
            if number in pack.faults:
                faults.append((file.name, pack.faults[number] if file.size else "empty"))
            for position, row in rows_of.get(number, []):
                name = f"{file.name}/{row.part}" if row.part else file.name
                picture = Picture(name, file.name, position, row.hash, (row.width, row.height))
                usable = ours if row.ours and not listing.chosen else theirs
                (left_out if number in pack.faults else usable).append(picture)
        first += len(files)
        tried = {file.name for file in files}
        others = (file.name for file in listing.files if file.name not in tried)
        faults += [(name, why_unread(name) or _NO_IMAGE) for name in others]
        if not theirs and not ours:
            raise UnbraidError(_nothing_found(path, listing, faults, left_out))
        if theirs:
            faults += [(picture.name, "made by unbraid") for picture in ours]
        pictures = theirs or ours
        if not listing.chosen:
            pictures.sort(key=lambda picture: natural(picture.name))
        gathered.append(Found(pictures, faults, left_out))
    return gathered


def _nothing_found(
    path: Source, listing: Listing, faults: list[tuple[str, str]], left_out: list[Picture]
) -> str:
    if left_out:
        which = "" if listing.single or len(left_out) == 1 else "any image of "
        return f"Cannot use {which}{path}: {dict(faults)[left_out[0].file]}."
    if listing.single:
        return f"Cannot use {path}: {faults[0][1]}. Name an image, a folder, a .zip or a .tar."
    faults = sorted(faults, key=lambda fault: fault[1] == _NO_IMAGE)
    example = (
        f" Skipped: {len(faults):,}, such as {faults[0][0]}: {faults[0][1]}." if faults else ""
    )
    return f"{path} holds no readable image.{example} Name a folder or an archive of images."


def image_set(pack: Pack, pictures: Sequence[Picture]) -> ImageSet:
    return ImageSet(
        pack=pack.pixels,
        rows=np.array([picture.row for picture in pictures], np.int64),
        names=[picture.name for picture in pictures],
        hashes=np.array([picture.hash for picture in pictures], np.int64),
        sizes=np.array([picture.source_size for picture in pictures], np.int64),
    )
