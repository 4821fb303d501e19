"""The one decoder: from a picture as users have it to upright sRGB, and to what a model sees."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from unbraid.data.boxes import Box
from unbraid.data.decoding.colour import to_srgb
from unbraid.data.decoding.formats import TIFF_START, Unreadable, check_size, room_for
from unbraid.data.decoding.levels import Extent, Samples, choose_range, guess_white
from unbraid.data.decoding.pillow import deep_samples, open_picture, raised_limit, with_end_marker
from unbraid.data.decoding.tiff import read_tiff
from unbraid.data.framing import Framing
from unbraid.errors import UnbraidError
from unbraid.files import ALTERED, PNG_SIGNATURE
from unbraid.sizes import sides

Original: TypeAlias = Path | io.BytesIO | Image.Image | NDArray[Any]
"""A file, its bytes, an image in memory, or an H x W x C array."""

SUFFIXES_SINCE_0_4 = (".mpo", ".apng", ".jif", ".dib", ".pnm", ".pfm", ".j2k", ".jpx", ".hif")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".heic", ".heif", *SUFFIXES_SINCE_0_4),
)

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Photo:
    image: Image.Image
    """Upright, opaque sRGB."""
    size: tuple[int, int]
    """The original's upright width and height, which a draft of it is smaller than."""
    extent: Extent | None = None
    """The original's values, if they are deeper than 8 bits."""
    ours: bool = False
    """Whether unbraid drew it."""


def read_photo(
    source: Original, framing: Framing, name: str = "", least_side: int | None = None
) -> Photo:
    """Raises Unreadable for any fault of the source itself, which is left as it is.

    With `least_side`, a large JPEG is decoded at a fraction of its size, but no smaller than that.
    Of `framing`, only the background, the range and the decoder count here.
    """
    with file_faults(), raised_limit():
        if isinstance(source, np.ndarray):
            return _photo(_array_samples(source), framing)
        if isinstance(source, Image.Image):
            return _from_pillow(source, framing)
        if isinstance(source, io.BytesIO):
            return _from_file(source, framing, name, least_side)
        with source.open("rb") as stream:
            return _from_file(stream, framing, name or source.name, least_side)


@contextmanager
def faults_of(name: object) -> Iterator[None]:
    """For one picture that the user named: its fault ends the command."""
    try:
        yield
    except Unreadable as fault:
        raise UnbraidError(f"Cannot use {name}: {fault}.") from None


@contextmanager
def file_faults() -> Iterator[None]:
    try:
        yield
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # Decoders raise nearly every kind of exception on damaged bytes.
        if isinstance(error, OSError) and error.strerror:
            raise Unreadable(f"cannot be read: {error.strerror}") from error
        raise Unreadable(f"damaged or incomplete ({error})") from error


def _from_file(stream: IO[bytes], framing: Framing, name: str, least_side: int | None) -> Photo:
    stream.seek(0)
    if framing.decoder > 1 and re.match(TIFF_START, stream.read(4)) and (tiff := read_tiff(stream)):
        return _photo(tiff.samples, framing, tiff.orientation, tiff.profile)
    image = open_picture(stream, name)
    if framing.decoder == 1:  # Pillow maps a named file, and then turns a plain TIFF otherwise.
        image.filename = getattr(stream, "name", "")
    stored = image.size
    if least_side and not (framing.window and stored == framing.window.source):
        image.draft(None, (least_side, least_side))
    drafted = image.size != stored
    with room_for(image.width * image.height):
        try:
            photo = _from_pillow(image, framing, stream)
        except OSError:
            mendable = framing.decoder > 1 and image.format in ("JPEG", "MPO")
            if not mendable or not (whole := with_end_marker(stream)):
                raise
            whole.draft(None, image.size)
            photo = _from_pillow(whole, framing)
    if drafted:
        turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        photo = replace(photo, size=(stored[1], stored[0]) if turned else stored)
    return replace(photo, ours=_is_ours(image, in_exif=framing.decoder > 1))


def is_signed(path: Path) -> bool:
    """Whether the file is a picture that we wrote, from its header."""
    with suppress(Unreadable), file_faults(), path.open("rb") as stream:
        return _is_ours(open_picture(stream), in_exif=True)
    return False


def _is_ours(image: Image.Image, in_exif: bool) -> bool:
    key, signature = PNG_SIGNATURE  # A GIF carries it as its comment.
    comments = signature.encode(), ALTERED.encode()
    if image.info.get(key) == signature or image.info.get("comment") in comments:
        return True
    has_exif = in_exif and "exif" in image.info
    return has_exif and image.getexif().get(ExifTags.Base.Software) == signature


def _from_pillow(image: Image.Image, framing: Framing, stream: IO[bytes] | None = None) -> Photo:
    picture: Image.Image | Samples | None = None
    if framing.decoder > 1 or framing.range:
        picture = deep_samples(image, stream)
    elif image.mode.startswith(("I", "F")):
        picture = guess_white(image)
    image.load()  # A TIFF turns itself as it loads, and a PNG may give its orientation last.
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return _photo(picture or image, framing, orientation, image.info.get("icc_profile"))


def _array_samples(array: NDArray[Any]) -> Samples:
    height, width, channels = array.shape
    check_size(width, height)
    # In deep data, a fourth band is another wavelength.
    alpha = array[..., 3] if channels == 4 and array.dtype == np.uint8 else None
    return Samples(array[..., :3], alpha)


def _photo(
    picture: Image.Image | Samples,
    framing: Framing,
    orientation: int = 1,
    profile: bytes | None = None,
) -> Photo:
    extent = None
    if isinstance(picture, Samples):
        extent = picture.extent()
        picture = picture.image(framing.range or (choose_range([extent]) if extent else (0, 1)))
    image = to_srgb(picture, profile, framing)
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    if image is not picture:
        image.info = {}  # Or it would be turned and converted again, if read once more.
    return Photo(image, image.size, extent)


def frame(photo: Photo, framing: Framing) -> NDArray[np.uint8]:
    """The H x W x 3 pixels that a model sees."""
    image, box, window = photo.image, None, framing.window
    (width, height), (across, down) = image.size, sides(framing.size)
    with raised_limit():
        if window and image.size == window.source:
            image = _centre(image, *[min(window.side, width, height)] * 2)
        elif window and framing.decoder > 1 and window.fits(photo.size):
            # At another scale, the window's edges fall between pixels.
            side = min(window.side * width / window.source[0], width, height)
            (x, left), (y, top) = divmod((width - side) / 2, 1), divmod((height - side) / 2, 1)
            image = image.crop((x, y, width - x, height - y))
            box = (left, top, image.width - left, image.height - top)
        elif framing.fit == "crop":
            scale = min(width / across, height / down)
            image = _centre(image, max(1, round(across * scale)), max(1, round(down * scale)))
        elif framing.fit == "pad":
            scale = min(across / width, down / height)
            inner = _resize(image, max(1, round(width * scale)), max(1, round(height * scale)))
            image = Image.new("RGB", (across, down), framing.background)
            image.paste(inner, ((across - inner.width) // 2, (down - inner.height) // 2))
    return np.asarray(_resize(image, across, down, box))


def frame_box(size: tuple[int, int], framing: Framing) -> Box:
    """The part of a picture of that width and height that `frame` shows."""
    (width, height), (across, down) = size, sides(framing.size)
    if framing.window and framing.window.fits(size):
        scale = framing.window.side * width / framing.window.source[0] / across
    elif framing.fit == "stretch":
        return Box(width / 2, height / 2, width, height)
    else:
        scale = (min if framing.fit == "crop" else max)(width / across, height / down)
    return Box(width / 2, height / 2, across * scale, down * scale)


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def _resize(
    image: Image.Image,
    width: int,
    height: int,
    box: tuple[float, float, float, float] | None = None,
) -> Image.Image:
    return image.resize((width, height), Image.Resampling.LANCZOS, box, reducing_gap=3.0)
