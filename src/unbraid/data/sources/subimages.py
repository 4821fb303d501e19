"""The images in one file: usually one, two in a side-by-side pair, 96 in a Cars3D file."""

import io
import math
import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from unbraid.data.boxes import Box, cut_out
from unbraid.data.decode import (
    IMAGE_SUFFIXES,
    SUFFIXES_SINCE_0_4,
    Original,
    Photo,
    file_faults,
    frame,
    read_photo,
)
from unbraid.data.decoding.formats import Unreadable, check_size
from unbraid.data.decoding.levels import Extent
from unbraid.data.decoding.pillow import open_picture, raised_limit
from unbraid.data.framing import Framing
from unbraid.data.imageset import to_bytes
from unbraid.sizes import sides

_CAR = re.compile(r"(^|/)car_\d+_mesh\.mat$", re.IGNORECASE)
_PAIR = re.compile(r"(^|/)\d+_AB\.\w+$")
_CAR_VIEWS = 24 * 4


@dataclass(frozen=True)
class View:
    part: str
    """Names the image within its file; empty if it is the whole file."""
    pixels: NDArray[np.uint8]
    source_size: tuple[int, int]
    ours: bool = False
    """Whether unbraid drew it."""
    extent: Extent | None = None
    photo: bool = False
    """Whether it is a whole picture, and no array or part of a file."""


def may_hold_images(name: str, reader: int = 2) -> bool:
    suffix = PurePosixPath(name).suffix.lower()
    if reader == 1 and suffix in SUFFIXES_SINCE_0_4:
        return False
    return suffix in ("", *IMAGE_SUFFIXES) or bool(_CAR.search(name))


def expected_views(name: str) -> int:
    return _CAR_VIEWS if _CAR.search(name) else 2 if _PAIR.search(name) else 1


def read_views(
    name: str,
    source: Original,
    framing: Framing,
    cut: Box | None = None,
    parts: Container[str] | None = None,
) -> list[View]:
    """Raises Unreadable for any fault of the file itself.

    `cut`, in shares of the picture's shorter side, takes the place of the framing's own crop.
    """
    photos: list[tuple[str, Photo]] = []
    if isinstance(source, Path | io.BytesIO):
        with file_faults():
            if _CAR.search(name):
                photos = _car_views(source, framing)
            elif _PAIR.search(name):
                photos = _halves(source, name, framing)
    if not photos:
        least = max(512, math.ceil(4 * max(sides(framing.size)) / (cut.side if cut else 1)))
        photos = [("", read_photo(source, framing, name, least))]
    whole = not photos[0][0] and not isinstance(source, np.ndarray)
    return [
        View(part, _pixels(photo, framing, cut), photo.size, photo.ours, photo.extent, whole)
        for part, photo in photos
        if parts is None or part in parts
    ]


def _pixels(photo: Photo, framing: Framing, cut: Box | None) -> NDArray[np.uint8]:
    if cut is None:
        return frame(photo, framing)
    with raised_limit():
        image = cut_out(photo.image, cut.scaled(min(photo.image.size)), *sides(framing.size))
    return to_bytes(image)[0].numpy()


def _halves(source: Path | io.BytesIO, name: str, framing: Framing) -> list[tuple[str, Photo]]:
    """Empty unless the picture is twice as wide as high."""
    image = open_picture(_stream(source), name)
    side = image.height
    if image.width != 2 * side:
        return []
    with raised_limit():
        return [
            (part, read_photo(image.crop((left, 0, left + side, side)), framing))
            for part, left in (("edges", 0), ("photo", side))
        ]


def _stream(source: Path | io.BytesIO) -> io.BytesIO:
    return io.BytesIO(source.read_bytes()) if isinstance(source, Path) else source


def _car_views(source: Path | io.BytesIO, framing: Framing) -> list[tuple[str, Photo]]:
    from scipy.io import loadmat, whosmat  # Slow to import, and only this layout needs it.

    stream = _stream(source)
    shape, kind = {name: rest for name, *rest in whosmat(stream)}.get("im", ((), ""))
    if len(shape) != 5 or shape[2] != 3 or kind != "uint8":
        raise Unreadable("not Cars3D: 'im' must be uint8 of row, column, RGB, azimuth, elevation")
    check_size(shape[1], shape[0] * shape[3] * shape[4])
    variables = loadmat(stream, variable_names=["im", "YAW_LIST", "PITCH_LIST"])
    renders = np.ascontiguousarray(variables["im"].transpose(3, 4, 0, 1, 2))
    azimuths = np.ravel(variables.get("YAW_LIST", np.arange(shape[3]) * 360 / shape[3]))
    elevations = np.ravel(variables.get("PITCH_LIST", np.arange(shape[4]) * 6))
    return [
        (f"az{azimuth:03.0f}_el{elevation:02.0f}", read_photo(render, framing))
        for azimuth, row in zip(azimuths, renders, strict=True)
        for elevation, render in zip(elevations, row, strict=True)
    ]
