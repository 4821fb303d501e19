"""Laying images out as one picture."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.codes import Autoencoder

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
