"""Descriptions of an image: what its object looks like, its outline and the paint within, how it
is laid out, which way it is turned, and what is behind it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.encoders import ImageNetFeatures
from unbraid.nn.layers import he, perceptron
from unbraid.nn.ridge_encoder import layout

_SIDE, _BORDER_SAMPLES, _BINS = 32, 8, 6
_SAME_COLOUR, _OTHER_COLOUR = 0.04, 0.12

Descriptions = dict[str, list[Tensor]]
"""Under the name of each description, some N x D parts that count equally."""


class Describer(nn.Module):
    """Without `view_size` there is no pretrained network, and only colours and outlines count."""

    def __init__(self, view_size: int | None) -> None:
        super().__init__()
        self.features = None if view_size is None else ImageNetFeatures(view_size)

    def forward(self, images: Tensor) -> Descriptions:
        small = F.interpolate(images, _SIDE, mode="bilinear", antialias=True).contiguous()
        border = _sides(small).unflatten(3, (_BORDER_SAMPLES, -1)).mean(4).flatten(2)
        mask = foreground(small, border)
        look, places = [histogram(small, mask)], [F.avg_pool2d(mask, 2).flatten(1)]
        turn = F.avg_pool2d(mask - mask.flip(3), 2).flatten(1)
        if self.features is not None:
            maps = self.features.maps(images)
            look += [_pooled_over(level, mask) for level in maps[2:]]
            places.append(layout(maps[3]))
            turn = places[1] - layout(self.features.maps(images.flip(3), stages=3)[3])
        return {
            "look": look,
            "outline": [mask.flatten(1)],
            "paint": [(mask * (small - 0.5)).flatten(1)],
            "layout": places,
            "turn": [turn],
            "backdrop": [border.flatten(1)],
        }


class BackdropStyle(nn.Module):
    """A style for the mean colour of an image's border. The generator's last AdaIN fixes a
    picture's mean colour, so content could not carry it."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*perceptron(3, 64), he(nn.Linear(64, size), gain=0.05))

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(4 * _sides(images).mean((2, 3)) - 2).float()


def _sides(images: Tensor) -> Tensor:
    return torch.stack([images[:, :, 0], images[:, :, -1], images[..., 0], images[..., -1]], dim=2)


def foreground(images: Tensor, border: Tensor) -> Tensor:
    """From 0 for a pixel that has one of the N x 3 x K `border` colours, to 1."""
    distance = torch.cdist(images.flatten(2).mT, border.mT).amin(2).view_as(images[:, :1])
    return ((distance - _SAME_COLOUR) / (_OTHER_COLOUR - _SAME_COLOUR)).clamp(0, 1)


def histogram(images: Tensor, mask: Tensor) -> Tensor:
    """The roots of the colours' shares under `mask`. A pixel is split between its nearest bins."""
    bins = torch.arange(_BINS, device=images.device)
    red, green, blue = (
        (1 - (images.flatten(2)[..., None] * (_BINS - 1) - bins).abs()).relu().unbind(1)
    )
    pairs = (red[..., None] * green[:, :, None]).flatten(2)
    counts = (pairs.mT @ (blue * mask.flatten(1)[..., None])).flatten(1)
    return F.normalize(counts, p=1).sqrt()


def _pooled_over(maps: Tensor, mask: Tensor) -> Tensor:
    weights = F.interpolate(mask, maps.shape[2:], mode="bilinear", antialias=True) + 1e-3
    return F.normalize((maps * weights).sum((2, 3)).sqrt())
