"""Images going out, as files. The suffix decides the format."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ExifTags, Image, PngImagePlugin
from torch import Tensor

from unbraid.data.imageset import to_bytes
from unbraid.errors import UnbraidError
from unbraid.files import ALTERED, PNG_SIGNATURE, atomic_write


class _Format(NamedTuple):
    name: str
    longest_side: int
    most_animated_pixels: int = 0
    """Pillow holds all frames in memory."""


_FORMATS = {
    ".png": _Format("PNG", 2**31 - 1),
    ".jpg": _Format("JPEG", 65_500),
    ".jpeg": _Format("JPEG", 65_500),
    ".webp": _Format("WebP", 16_383, 5 * 10**8),
    ".gif": _Format("GIF", 65_535, 2 * 10**9),
}
PICTURE_SUFFIXES = tuple(_FORMATS)
_FRAME_MILLISECONDS = 120
_LARGE = 2 * 10**6


def to_pil(image: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(image[None])[0].numpy())


def animates(path: Path) -> bool:
    return _FORMATS[path.suffix.lower()].most_animated_pixels > 0


def check_size(path: Path, width: int, height: int, frames: int = 1) -> None:
    """Refuse what the format cannot hold. Call it before long work."""
    name, longest_side, most_pixels = _FORMATS[path.suffix.lower()]
    if max(width, height) > longest_side:
        raise UnbraidError(
            f"{path} would be {width:,} x {height:,} pixels, and a {name} is at most "
            f"{longest_side:,} on a side. Ask for fewer images, or write PNG."
        )
    if frames > 1 and frames * width * height > most_pixels:
        raise UnbraidError(
            f"{frames:,} frames of {width:,} x {height:,} pixels are too many for a {name}, whose "
            f"limit here is {most_pixels:,} pixels. Ask for fewer images, or write PNG."
        )


def png_bytes(image: Tensor, **texts: str) -> bytes:
    buffer = io.BytesIO()
    to_pil(image).save(buffer, **_options(".png", **texts))
    return buffer.getvalue()


def save_picture(image: Tensor, path: Path) -> None:
    """Write a 3 x H x W image."""
    save_photo(to_pil(image), path)


def save_photo(photo: Image.Image, path: Path) -> None:
    """Only its pixels are written: no place, date or camera of an original."""
    check_size(path, *photo.size)
    level = 1 if photo.width * photo.height > _LARGE else 6  # PNG is slow to write at its best.
    photo.info = {}
    with atomic_write(path) as partial:
        photo.save(partial, compress_level=level, **_options(path.suffix))


def save_animation(frames: Iterable[Tensor], path: Path) -> None:
    """Write 3 x H x W frames as a looping GIF or WebP."""
    pictures = map(to_pil, frames)
    first = next(pictures)
    check_size(path, *first.size)
    with atomic_write(path) as partial:
        first.save(
            partial,
            save_all=True,
            append_images=pictures,
            duration=_FRAME_MILLISECONDS,
            loop=0,
            **_options(path.suffix),
        )


def _options(suffix: str, **texts: str) -> dict[str, Any]:
    """Pillow's, with the signature by which a picture of ours is never taken for data."""
    info, exif = PngImagePlugin.PngInfo(), Image.Exif()
    for key, text in (PNG_SIGNATURE, ("Description", ALTERED), *texts.items()):
        info.add_text(key, text)
    exif[ExifTags.Base.Software] = PNG_SIGNATURE[1]
    exif[ExifTags.Base.ImageDescription] = ALTERED
    options: dict[str, dict[str, Any]] = {
        "PNG": {"pnginfo": info},
        "JPEG": {"exif": exif, "quality": 95, "subsampling": "4:4:4"},
        "WebP": {"exif": exif, "lossless": True},
        "GIF": {"comment": ALTERED},
    }
    name = _FORMATS[suffix.lower()].name
    return {"format": name, **options[name]}
