"""The one decoder: from a picture as users have it to the square that a model sees."""

import importlib.util
import io
import threading
import warnings
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps

from unbraid.data.framing import Framing
from unbraid.errors import UnbraidError

MAX_PIXELS = 250_000_000
HEIC_SUFFIXES = (".heic", ".heif")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", *HEIC_SUFFIXES),
)
READS_HEIC = importlib.util.find_spec("pillow_heif") is not None

# Named, because some of Pillow's other plug-ins hand the file to an outside program.
_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM", "JPEG2000"]
if READS_HEIC:
    importlib.import_module("pillow_heif").register_heif_opener()
    _FORMATS.append("HEIF")

# Pillow's own limit is below what a phone takes, and can only be set for the whole process.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", f".*limit of {MAX_PIXELS} ", Image.DecompressionBombWarning)

_LARGE_PIXELS = 30_000_000
_one_large_picture = threading.Lock()


class Unreadable(UnbraidError):
    """A file that cannot be used. The message is the reason, to follow the file's name."""


def open_picture(source: Path | io.BytesIO, name: str) -> Image.Image:
    """Read a picture's header."""
    too_large = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
    try:
        image = Image.open(source, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise Unreadable(too_large) from error
    except Image.UnidentifiedImageError as error:
        if name.lower().endswith(HEIC_SUFFIXES) and not READS_HEIC:
            raise Unreadable("HEIC needs an extra: pip install 'unbraid[heic]'") from error
        raise Unreadable("not an image, or damaged") from error
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise Unreadable(too_large)
    return image


def upright_size(image: Image.Image) -> tuple[int, int]:
    turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (image.height, image.width) if turned else image.size


def decode(image: Image.Image, framing: Framing) -> tuple[NDArray[np.uint8], tuple[int, int]]:
    """The framed pixels of a picture that we opened, and its own upright width and height."""
    stored = image.size
    if framing.window is None or stored != framing.window.source:
        # A large JPEG decodes several times faster at a fraction of its size.
        image.draft(None, (max(512, 4 * framing.size),) * 2)
    drafted = image.size != stored
    with _one_large_picture if image.width * image.height > _LARGE_PIXELS else nullcontext():
        pixels = frame(image, framing)
    size = upright_size(image)
    if drafted:
        size = stored if size == image.size else (stored[1], stored[0])
    image.close()
    return pixels, size


def frame(image: Image.Image, framing: Framing) -> NDArray[np.uint8]:
    """size x size x 3 pixels. The image itself is left as it is."""
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    image = _to_rgb(image, framing.background)
    (width, height), size = image.size, framing.size
    if framing.window and image.size == framing.window.source:
        image = _centre(image, min(framing.window.side, width, height))
    elif framing.fit == "crop":
        image = _centre(image, min(width, height))
    elif framing.fit == "pad":
        scale = size / max(width, height)
        inner = _resize(image, max(1, round(width * scale)), max(1, round(height * scale)))
        image = Image.new("RGB", (size, size), framing.background)
        image.paste(inner, ((size - inner.width) // 2, (size - inner.height) // 2))
    return np.asarray(_resize(image, size, size))


def _centre(image: Image.Image, side: int) -> Image.Image:
    left, top = (image.width - side) // 2, (image.height - side) // 2
    return image.crop((left, top, left + side, top + side))


def _resize(image: Image.Image, width: int, height: int) -> Image.Image:
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3.0)


def _to_rgb(image: Image.Image, background: tuple[int, int, int]) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        screen = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB")  # type: ignore[assignment]
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    image = image.convert("RGBA")
    backdrop = Image.new("RGB", image.size, background)
    backdrop.paste(image, mask=image)
    return backdrop


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's own conversion would clip."""
    values = np.asarray(image)
    levels = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    # Floats and 32-bit integers have no fixed white: take the first usual one that fits.
    whites = {"F": (1.0, 255.0, 65535.0), "I": (65535.0, 2.0**31)}.get(image.mode, (65535.0,))
    brightest = float(levels.max())
    levels *= 255 / next((white for white in whites if brightest < 1.5 * white), brightest)
    grey = Image.fromarray(levels.round(out=levels).clip(0, 255, out=levels).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey
