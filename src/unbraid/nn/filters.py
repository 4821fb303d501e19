"""Filters for batches of images."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.nn.layers import channels_last


def blurred(images: Tensor, side: int) -> Tensor:
    """The mean over a square of an odd side, across and then down."""
    planes = channels_last(images.transpose(0, 1))  # The CPU's kernel is quick along this axis.
    planes = F.avg_pool2d(planes, (1, side), 1, (0, side // 2), count_include_pad=False)
    planes = F.avg_pool2d(planes, (side, 1), 1, (side // 2, 0), count_include_pad=False)
    return planes.transpose(0, 1).contiguous()


def local_contrast(images: Tensor) -> Tensor:
    """Lightness and redness against their surroundings, in units of the contrast there.

    What is left is the layout of a picture: its colours and lighting are gone.
    """
    planes = torch.cat([images.mean(1, keepdim=True), 2 * (images[:, :1] - images[:, 1:2])], dim=1)
    change = planes - blurred(planes, 7)
    return change / (blurred(change[:, :1].square(), 7).sqrt() + 0.03)


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low` and 1 from `high`, with no kink."""
    share = ((values - low) / (high - low)).clamp(0, 1)
    return share.square() * (3 - 2 * share)
