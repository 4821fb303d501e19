"""Aligning crops to the pixel. DINOv2's patches leave eyes a few pixels apart from crop to crop,
and a model of such crops draws them blurred."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.boxes import Box, cut_out
from unbraid.nn.filters import blurred, local_contrast
from unbraid.subject.features import grid_of

_WINDOW, _FILTER, _MARGIN = 80**2, 48**2, 1.25
_FEWEST, _ROUNDS, _LEAST_SHARED = 16, 2, 0.04
_MOVES = torch.cartesian_prod(*[torch.tensor([0.0, -1, 1])] * 3) * torch.tensor([0.8, 0.8, 1.2])


def learn_lines(found: Sequence[tuple[Image.Image, Box]]) -> Tensor | None:
    """A filter for the fine lines that the crops share, if they are many and share enough."""
    if len(found) < _FEWEST:
        return None
    windows = torch.cat([_window(*each) for each in found])
    shape, moves = grid_of(_FILTER, found[0][1].width / found[0][1].height), torch.zeros(1, 3)
    crops = _moved(windows, moves.expand(len(windows), -1), shape)
    for _ in range(_ROUNDS):
        lines = _filter(crops)
        moves = torch.stack([_best_move(window[None], lines) for window in windows])
        crops = _moved(windows, moves - moves.median(0).values, shape)
    shared = crops.mean(0).square().mean() / (crops.square().mean() + 1e-9) - 1 / len(crops)
    return _filter(crops) if shared > _LEAST_SHARED else None


def on_lines(picture: Image.Image, box: Box, lines: Tensor) -> Box:
    """An upright box, moved by up to 7% of its side and grown by up to 18%."""
    x, y, growth = _best_move(_window(picture, box), lines).tolist()
    x, y = box.x + x * _MARGIN * box.width / 2, box.y + y * _MARGIN * box.height / 2
    return replace(box.grown(math.exp(growth)), x=x, y=y)


def _window(picture: Image.Image, box: Box) -> Tensor:
    rows, columns = grid_of(_WINDOW, box.width / box.height)
    return blurred(local_contrast(cut_out(picture, box.grown(_MARGIN), columns, rows)), 3)


def _filter(crops: Tensor) -> Tensor:
    mean = crops.mean(0, keepdim=True)
    return ((mean - blurred(mean, 9)) * blurred(mean.square().sum(1, keepdim=True), 9))[0]


def _best_move(window: Tensor, lines: Tensor) -> Tensor:
    """Across, down and the logarithm of the growth."""
    move = torch.zeros(3)
    for step in (0.06, 0.04, 0.025, 0.012):
        moves = move + step * _MOVES
        crops = _moved(window.expand(len(moves), -1, -1, -1), moves, lines.shape[1:])
        move = moves[(crops * lines).sum((1, 2, 3)).argmax()]
    return move


def _moved(windows: Tensor, moves: Tensor, shape: Sequence[int]) -> Tensor:
    scales = moves[:, 2, None, None].exp() / _MARGIN * torch.eye(2)
    maps = torch.cat([scales, moves[:, :2, None]], dim=2)
    grid = F.affine_grid(maps, [len(moves), 1, *shape], align_corners=False)
    return F.grid_sample(windows, grid, padding_mode="border", align_corners=False)
