"""Laying images out as one picture."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.pictures.resizing import resized
from unbraid.sizes import Size, sides

_GAP = 2


class Translates(Protocol):
    """A model, or its translator."""

    def translate_all(self, content: Tensor, style: Tensor) -> Tensor: ...


def contact_sheet(images: Tensor, columns: int) -> Tensor:
    """N x 3 x H x W images as one 3 x H x W picture, row by row, on white."""
    columns = min(columns, len(images))
    blanks = -len(images) % columns
    cells = F.pad(images, (_GAP, 0, _GAP, 0, 0, 0, 0, blanks), value=1.0)
    rows = [torch.cat(tuple(row), dim=2) for row in cells.split(columns)]
    return F.pad(torch.cat(rows, dim=1), (0, _GAP, 0, _GAP), value=1.0)


def sheet_size(columns: int, rows: int, size: Size) -> tuple[int, int]:
    width, height = sides(size)
    return columns * (width + _GAP) + _GAP, rows * (height + _GAP) + _GAP


def swap_grid(model: Translates, content: Tensor, style: Tensor) -> Tensor:
    """Content images along the top, style images down the left, translations between."""
    made = model.translate_all(content, style)
    content, style = (
        resized(images, (made.shape[4], made.shape[3])) for images in (content, style)
    )
    top = torch.cat([torch.ones_like(content[:1]), content])
    rows = torch.cat([style[:, None], made], dim=1)
    sheet = contact_sheet(torch.cat([top, rows.flatten(0, 1)]), columns=len(top))
    below, beside = (slice(_GAP + side, 2 * _GAP + side) for side in content.shape[2:])
    sheet[:, below, :] = sheet[:, :, beside] = 0.4
    return sheet
