"""Where a moved photo cannot show a new pose, and what to paint there.

A *layout* is the local contrast that is typical of a pose. `moved` is always the old pose's layout
after the flow, and `wanted` the new pose's.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.nn.filters import blurred, ramp

_ALIKE, _FAINTEST = 0.55, 2.5
_CONTRADICTED, _CHANGED, _REACH = (0.28, 0.35), (0.25, 0.4), (9, 15)
_CLEAR_CHANGE, _MOST_CHANGED = 0.25, (0.42, 0.62)
_TRUSTED, _USUAL, _TOO_LARGE = (0.3, 0.55), (0.5, 0.7), (0.1, 0.15)


def unlikeness(moved: Tensor, wanted: Tensor, alike: float = _ALIKE) -> Tensor:
    """Around each place, how much the one layout contradicts the other.

    It is 0 while their cosine is above `alike`: a fainter or narrower eye is still the photo's.
    A pattern that is under 1 / `_FAINTEST` of the other has come or gone.
    """
    both, first, second = _products(moved, wanted, 7)
    crossed = (alike * (first * second).sqrt() - both).clamp(min=0).sqrt()
    lone = torch.maximum(first, second).sqrt() - _FAINTEST * torch.minimum(first, second).sqrt()
    return torch.maximum(crossed, lone)


def of_a_pose(moved: Tensor, wanted: Tensor, usual: Tensor) -> Tensor:
    """All that changes around a contradiction: half of a mouth, repainted, would be a blotch.

    `usual` is the mean square of contradictions in training. Only those count that are where
    most were: elsewhere they are another individual's brows or hair.
    """
    usual = _most_nearby(blurred(usual.clamp(min=0), 5), 5, 9)
    expected = blurred(ramp(usual / (usual.amax((2, 3), keepdim=True) + 1e-9), *_USUAL), 3)
    unlike = blurred(unlikeness(moved, wanted), 3)
    nearby = _most_nearby(unlike, *_REACH)
    seeds = expected * blurred(ramp(nearby, *_CONTRADICTED), 5)
    hole = seeds * ramp(_change(moved, wanted), *_CHANGED)
    # One so large is no expression, but a pose that training never saw, with a wrong layout.
    return hole * (1 - ramp(hole.mean((2, 3), keepdim=True), *_TOO_LARGE))


def of_a_trait(before: Tensor, moved: Tensor, wanted: Tensor) -> Tensor:
    """Where a trait changes most, but for what stays there, such as an eye behind new glasses."""
    change = _change(before, wanted)
    most = change.amax((2, 3), keepdim=True).clamp(min=_CLEAR_CHANGE)
    both, first, second = _products(moved, wanted, 5)
    stays = ramp(both, 0.12, 0.3) * ramp(both / (first * second + 1e-6).sqrt(), 0.6, 0.8)
    return ramp(change / most, *_MOST_CHANGED) * (1 - stays)


def guided(layout: Tensor, contrast: Tensor) -> Tensor:
    """A picture's own lightness with the typical redness, so that it lends no colours."""
    return torch.cat([contrast[:, :1], layout[:, 1:]], dim=1)


def guided_where_alike(layout: Tensor, contrast: Tensor) -> Tensor:
    """Where a hand or a microphone hides the picture's subject, it is no guide."""
    both, first, second = _products(contrast, layout, 11)
    trust = ramp(both / (first * second + 1e-6).sqrt(), *_TRUSTED)
    return layout.lerp(guided(layout, contrast), trust)


def _most_nearby(values: Tensor, rows: int, columns: int) -> Tensor:
    # ONNX's export folds a constant wrongly if the pooling itself pads unequally.
    return F.max_pool2d(F.pad(values, 2 * [columns // 2] + 2 * [rows // 2]), (rows, columns), 1)


def _change(before: Tensor, after: Tensor) -> Tensor:
    return blurred(blurred((after - before).square().sum(1, keepdim=True), 5), 5).sqrt()


def _products(first: Tensor, second: Tensor, side: int) -> tuple[Tensor, ...]:
    """The local means of their product and of their squares."""
    products = torch.stack([first * second, first * first, second * second], dim=1).sum(2)
    return blurred(products, side).split(1, dim=1)
