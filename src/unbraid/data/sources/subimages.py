"""The images in one file: usually one, two in a side-by-side pair, 96 in a Cars3D file."""

import io
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from unbraid.data.decode import IMAGE_SUFFIXES, MAX_PIXELS, Unreadable, decode, frame, open_picture
from unbraid.data.framing import Framing
from unbraid.files import PNG_SIGNATURE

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


def may_hold_images(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in ("", *IMAGE_SUFFIXES) or bool(_CAR.search(name))


def expected_views(name: str) -> int:
    return _CAR_VIEWS if _CAR.search(name) else 2 if _PAIR.search(name) else 1


def read_views(name: str, source: Path | io.BytesIO, framing: Framing) -> list[View]:
    """Raises Unreadable for any fault of the file itself."""
    try:
        if _CAR.search(name):
            return _car_views(source, framing)
        with open_picture(source, name) as image:
            if _PAIR.search(name) and image.width == 2 * image.height:
                return _halves(image, framing)
            key, signature = PNG_SIGNATURE  # A GIF carries it as its comment.
            ours = signature == image.info.get(key) or signature.encode() == image.info.get(
                "comment"
            )
            return [View("", *decode(image, framing), ours)]
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # Decoders raise nearly every kind of exception on damaged bytes.
        if isinstance(error, OSError) and error.strerror:
            raise Unreadable(f"cannot be read: {error.strerror}") from error
        raise Unreadable(f"damaged or incomplete ({error})") from error


def _halves(image: Image.Image, framing: Framing) -> list[View]:
    side = image.height
    return [
        View(part, frame(image.crop((left, 0, left + side, side)), framing), (side, side))
        for part, left in (("edges", 0), ("photo", side))
    ]


def _car_views(source: Path | io.BytesIO, framing: Framing) -> list[View]:
    from scipy.io import loadmat, whosmat  # Slow to import, and only this layout needs it.

    stream = io.BytesIO(source.read_bytes()) if isinstance(source, Path) else source
    shape, kind = {name: rest for name, *rest in whosmat(stream)}.get("im", ((), ""))
    if len(shape) != 5 or shape[2] != 3 or kind != "uint8":
        raise Unreadable("not Cars3D: 'im' must be uint8 of row, column, RGB, azimuth, elevation")
    if np.prod(shape, dtype=float) > 3 * MAX_PIXELS:
        raise Unreadable(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    variables = loadmat(stream, variable_names=["im", "YAW_LIST", "PITCH_LIST"])
    renders = np.ascontiguousarray(variables["im"].transpose(3, 4, 0, 1, 2))
    azimuths = np.ravel(variables.get("YAW_LIST", np.arange(shape[3]) * 360 / shape[3]))
    elevations = np.ravel(variables.get("PITCH_LIST", np.arange(shape[4]) * 6))
    return [
        View(
            f"az{azimuth:03.0f}_el{elevation:02.0f}",
            frame(Image.fromarray(render), framing),
            (shape[1], shape[0]),
        )
        for azimuth, row in zip(azimuths, renders, strict=True)
        for elevation, render in zip(elevations, row, strict=True)
    ]
