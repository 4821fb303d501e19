"""Laying images out, and saving them."""

import io
from collections.abc import Iterable
from pathlib import Path

import torch
from PIL import Image, PngImagePlugin
from torch import Tensor
from torch.nn import functional as F

from unbraid.codes import Autoencoder
from unbraid.data.imageset import to_bytes
from unbraid.files import atomic_write

# Written into every PNG of ours, so that one saved among the data is not taken for data.
PNG_SIGNATURE = ("Software", "unbraid")
_GAP = 2


def contact_sheet(images: Tensor, columns: int) -> Tensor:
    """N x 3 x H x W images as one 3 x H x W picture, row by row, on white."""
    tiles = F.pad(images, (0, _GAP, 0, _GAP, 0, 0, 0, -len(images) % columns), value=1.0)
    sheet = tiles.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3, 4).flatten(1, 2)
    return F.pad(sheet, (_GAP, 0, _GAP, 0), value=1.0)


def swap_grid(model: Autoencoder, content: Tensor, style: Tensor) -> Tensor:
    """Content images along the top, style images down the left, translations between."""
    contents, styles = model.encode(content).content, model.encode(style)
    tiles = [torch.ones_like(content[:1]), content]
    for row in range(len(style)):
        swapped = styles[[row] * len(content)].replace(content=contents)
        tiles += [style[row : row + 1], model.decode(swapped)]
    sheet = contact_sheet(torch.cat(tiles), columns=len(content) + 1)
    rule = slice(_GAP + content.shape[-1], 2 * _GAP + content.shape[-1])
    sheet[:, rule, :] = sheet[:, :, rule] = 0.4
    return sheet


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
