"""Opening files with Pillow, and getting from it what it would drop."""

import importlib.util
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from unbraid.data.decoding.formats import (
    HEAD_BYTES,
    MAX_PIXELS,
    TOO_LARGE,
    Unreadable,
    check_size,
    why_unread,
)
from unbraid.data.decoding.levels import Samples

# Named, because some of Pillow's other plug-ins hand the file to an outside program.
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM", "JPEG2000"]
if importlib.util.find_spec("pillow_heif"):
    importlib.import_module("pillow_heif").register_heif_opener()
    FORMATS.append("HEIF")

_JPEG_END = b"\xff\xd9"
_limit_lock = threading.Lock()
_limits_found: list[int | None] = []


@contextmanager
def raised_limit() -> Iterator[None]:
    """Pillow's limit is below what a phone takes. The last thread to leave puts it back."""
    with _limit_lock:
        _limits_found.append(Image.MAX_IMAGE_PIXELS)
        if Image.MAX_IMAGE_PIXELS is not None:
            Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    try:
        yield
    finally:
        with _limit_lock:
            Image.MAX_IMAGE_PIXELS = _limits_found.pop()


def open_picture(stream: IO[bytes], name: str = "") -> ImageFile.ImageFile:
    """Read a picture's header."""
    try:
        with raised_limit():
            image = Image.open(stream, formats=FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise Unreadable(TOO_LARGE) from error
    except Image.UnidentifiedImageError as error:
        stream.seek(0)
        reason = why_unread(name, stream.read(HEAD_BYTES))
        raise Unreadable(reason or "not an image, or damaged") from error
    check_size(*image.size)
    return image


def with_end_marker(stream: IO[bytes]) -> ImageFile.ImageFile | None:
    """A JPEG that lacks only its end marker: then no bytes put in that place change a pixel."""
    stream.seek(0)
    content = stream.read().removesuffix(_JPEG_END[:1])
    with suppress(OSError):
        ended = open_picture(io.BytesIO(content + _JPEG_END))
        padded = open_picture(io.BytesIO(content + b"\xa5" * 1024 + _JPEG_END))
        if ended.tobytes() == padded.tobytes():
            return ended
    return None


def deep_samples(image: Image.Image, stream: IO[bytes] | None = None) -> Samples | None:
    """The values of a picture of more than 8 bits. Colour needs the `stream` that it is in."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)[..., None]
    elif stream and isinstance(image, ImageFile.ImageFile) and image.format in ("PNG", "PPM"):
        if (colour := _deep_colour(image, stream)) is None:
            return None
        values = colour
    else:
        return None
    if values.shape[2] in (2, 4):
        return Samples(values[..., :-1], values[..., -1])
    clear = image.info.get("transparency")
    return Samples(values, None if clear is None else (values != clear).any(2))


def _deep_colour(image: ImageFile.ImageFile, stream: IO[bytes]) -> NDArray[Any] | None:
    codec, _, offset, arguments = image.tile[0]
    shape = (image.height, image.width, -1)
    if codec == "ppm" and isinstance(arguments, tuple) and arguments[-1] == 65535:
        stream.seek(offset)
        return np.frombuffer(stream.read(6 * image.width * image.height), ">u2").reshape(shape)
    if arguments == "LA;16B":
        return _unpacked(stream, "RGBA").view(">u2")
    if arguments in ("RGB;16B", "RGBA;16B"):
        return sixteen_bits(stream, image.mode, ">")
    return None


def sixteen_bits(stream: IO[bytes], mode: str, byte_order: str) -> NDArray[Any]:
    """Pillow keeps one byte of each colour value. Read in both byte orders, it gives both."""
    halves = [_unpacked(stream, f"{mode};16{order}") for order in "BL"]
    return np.stack(halves, -1).view(f"{byte_order}u2")[..., 0]


def _unpacked(stream: IO[bytes], raw_mode: str) -> NDArray[np.uint8]:
    image = open_picture(stream)
    image.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in image.tile
    ]
    return np.asarray(image)
