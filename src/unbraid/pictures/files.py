"""Images going out, as files."""

import io
from collections.abc import Iterable
from pathlib import Path

from PIL import Image, PngImagePlugin
from torch import Tensor

from unbraid.data.imageset import to_bytes
from unbraid.files import PNG_SIGNATURE, atomic_write


def to_pil(image: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(image[None])[0].numpy())


def png_bytes(image: Tensor) -> bytes:
    info, buffer = PngImagePlugin.PngInfo(), io.BytesIO()
    info.add_text(*PNG_SIGNATURE)
    to_pil(image).save(buffer, format="PNG", pnginfo=info)
    return buffer.getvalue()


def save_picture(image: Tensor, path: Path) -> None:
    """Write a 3 x H x W image as a PNG file."""
    with atomic_write(path) as partial:
        partial.write_bytes(png_bytes(image))


def save_animation(frames: Iterable[Tensor], path: Path, milliseconds: int = 120) -> None:
    """Write 3 x H x W frames as a looping GIF file."""
    pictures = map(to_pil, frames)
    with atomic_write(path) as partial:
        next(pictures).save(
            partial,
            format="GIF",
            save_all=True,
            append_images=pictures,
            duration=milliseconds,
            loop=0,
            comment=PNG_SIGNATURE[1],
        )
