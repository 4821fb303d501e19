"""The detail stage's networks. docs/detail.md explains the design.

A picture's *pose* is a few numbers that the stage reads by itself, followed by the share of each
trait. The content code will not do: it holds a trace of everything that the generator draws.
"""

import math
import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn import holes
from unbraid.nn.filters import local_contrast
from unbraid.nn.flows import from_halfway, places, strain, warp, warp_photos
from unbraid.nn.layers import channels_last, he
from unbraid.nn.painter import Painter, convolution
from unbraid.pictures.resizing import resized
from unbraid.sizes import Size, area

SIDE = 64
"""Poses are read from a square of this side, whatever the model's size."""
MOST_TRAITS = 32
_CELLS, _HIDDEN = 16, 128
_MOST_STRAIN, _MOST_ZOOM = 0.55, 0.04
_RIGID, _RIGID_SCALE = 6, 0.05
_EXPRESSED, _NODDED = 0.4, 0.5
"""Another individual's proportions pass for an expression and a nod, so these shares are kept."""


class Move(NamedTuple):
    """What takes a picture from one pose to another. It holds at any size."""

    flow: Tensor
    mask: Tensor
    """1 where no flow gives the new layout, as where a mouth opens."""
    layout: Tensor
    """The local contrast to paint: that typical of the new pose, or a guide's."""
    strain: Tensor
    """For each picture, the root mean square stretch on the subject that the whole way takes."""
    unexplained: Tensor
    """For each picture, 1 less the cosine between the moved typical layout and the new one."""


class Guide(NamedTuple):
    """The pictures that show the wanted poses. What is painted follows their outlines."""

    contrast: Tensor
    poses: Tensor


def weighted_strain(flow: Tensor, layout: Tensor) -> Tensor:
    """Where all pictures of a pose agree, there is the subject, and a stretch shows most."""
    weight = F.avg_pool2d(layout.square().sum(1, keepdim=True), SIDE // _CELLS)
    weight = F.avg_pool2d(weight, 2, 1) + 1e-6
    return (strain(flow) * weight).sum((1, 2, 3)) / weight.sum((1, 2, 3))


def _perceptron(inputs: int, outputs: int, gain: float) -> nn.Module:
    hidden = [nn.Linear(inputs, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.SiLU()]
    return nn.Sequential(*hidden, he(nn.Linear(_HIDDEN, outputs), gain))


class Detail(nn.Module):
    slots: Tensor
    """For each trait a checksum of its name, or -1. Fine-tuning keeps a trait in its place."""
    cosines: Tensor
    places: Tensor

    def __init__(self, pose_size: int, width: int, size: Size, mirrors: bool = True) -> None:
        super().__init__()
        self.mirrors = mirrors
        self.pose_size, inputs = pose_size, pose_size + MOST_TRAITS
        self.side = SIDE if area(size) < 2 * SIDE**2 else 2 * SIDE
        """That of the square in which the painter works."""
        widths = (2, 16, 32, 48, 64)
        self.reader = nn.Sequential(
            *(convolution(*pair, halves=True) for pair in pairwise(widths)),
            nn.Flatten(),
            he(nn.Linear(widths[-1] * (SIDE // 16) ** 2, _HIDDEN)),
            nn.SiLU(),
            he(nn.Linear(_HIDDEN, inputs), 0.3),
        )
        self.layouts = _perceptron(inputs, 2 * SIDE**2, 0.04)
        self.flows = _perceptron(2 * inputs, _RIGID + 2 * _CELLS**2, 0)
        self.depths = _perceptron(inputs, _CELLS**2, 0)
        self.painter = Painter(width)
        self.contradictions = nn.Parameter(torch.zeros(1, 1, SIDE, SIDE))
        """How much a moved layout usually contradicts the new one, at each place."""
        self.offsets = he(nn.Linear(MOST_TRAITS, pose_size), 0)
        """The mean of a pose's own numbers, given its traits: they may show a smile too."""
        self.register_buffer("slots", torch.full((MOST_TRAITS,), -1))
        # Flows are sums of cosines, the slow ones larger, so that they are learned coarse to fine.
        waves = torch.arange(_CELLS)
        cosines = torch.cos(math.pi * (waves[:, None] + 0.5) * waves / _CELLS) / (1 + waves / 2)
        self.register_buffer("cosines", 0.12 * cosines, persistent=False)
        self.register_buffer("places", places(_CELLS, _CELLS).permute(2, 0, 1), persistent=False)

    def slot(self, trait: str) -> int | None:
        """Where a trait is in a pose."""
        slots, key = self.slots.tolist(), _key(trait)
        return self.pose_size + slots.index(key) if key in slots else None

    def learn(self, traits: Sequence[str]) -> None:
        """Give a place to each new trait, while there are any."""
        for trait in traits:
            if self.slot(trait) is None and -1 in (slots := self.slots.tolist()):
                self.slots[slots.index(-1)] = _key(trait)

    def read(self, images: Tensor) -> Guide:
        """Images of any size."""
        contrast = local_contrast(resized(images, SIDE))
        own, logits = self.scores(contrast)
        return Guide(contrast, torch.cat([own, logits.sigmoid() * (self.slots >= 0)], dim=1))

    def scores(self, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """The pose's own numbers, and the traits' logits."""
        scores = self.reader(channels_last(contrast)).to(contrast.dtype)
        return scores[:, : self.pose_size], scores[:, self.pose_size :]

    def layout(self, poses: Tensor) -> Tensor:
        """The mean local contrast of the pictures in each pose."""
        return self.layouts(poses).to(poses.dtype).unflatten(1, (2, SIDE, SIDE))

    def halfway(
        self, old: Tensor, new: Tensor, most_zoom: float = 1.0, nodding: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """The flow from `old` to half way, as a rigid part and the rest. From `new` it is the
        negative, so equal poses move nothing, and no part of the subject can grow both ways.

        A turning surface moves each point in one direction, by an amount that follows its depth.
        `nodding` is the share of that which is kept upwards and downwards.
        """
        steps = self.flows(torch.cat([old, new], dim=1)) - self.flows(torch.cat([new, old], dim=1))
        steps, (x, y) = steps.to(old.dtype), self.places
        right, down, zoom, roll, yaw, pitch = _RIGID_SCALE * steps[:, :_RIGID].T[..., None, None]
        dome = (-2.5 * (x * x + y * y)).exp()  # Without a first guess, nothing would turn.
        depth = 2 * dome + 8 * self._summed(self.depths((old + new) / 2))[:, 0].to(old.dtype)
        middle = (depth * dome).sum((1, 2), keepdim=True) / dome.sum()
        zoom = zoom.clamp(-most_zoom, most_zoom)
        dx = right + zoom * x - roll * y + yaw * depth
        dy = down + zoom * y + roll * x + pitch * middle.lerp(depth, nodding)
        return torch.stack([dx, dy], dim=1), self._summed(steps[:, _RIGID:]).to(old.dtype)

    def _summed(self, waves: Tensor) -> Tensor:
        return self.cosines @ waves.unflatten(1, (-1, _CELLS, _CELLS)) @ self.cosines.T

    def flow(
        self, old: Tensor, new: Tensor, share_of_rest: float = 1.0, nodding: float = 1.0
    ) -> Tensor:
        """The subject keeps about its size: a smaller one would need pixels beyond the picture."""
        rigid, rest = self.halfway(old, new, _MOST_ZOOM, nodding)
        return from_halfway(rigid + share_of_rest * rest)

    def move(self, old: Tensor, new: Tensor, guide: Guide | None = None) -> Move:
        """It stops short of `new` where the whole way would visibly stretch the subject."""
        whole = weighted_strain(self.flow(old, new), self.layout(new)).sqrt()
        new = old.lerp(new, _MOST_STRAIN / whole.clamp(min=_MOST_STRAIN)[:, None])
        flow, layout = self.flow(old, new), self.layout(new)
        moved = warp(self.layout(old), flow)
        mask = holes.of_a_pose(moved, layout, self.contradictions)
        unexplained = 1 - F.cosine_similarity(moved.flatten(1), layout.flatten(1))
        if guide is not None:
            shown = warp_photos(guide.contrast, self.flow(guide.poses, new))
            layout = holes.guided_where_alike(layout, shown)
            flow = self.flow(old, new, _EXPRESSED, _NODDED)
        return Move(flow, mask, layout, whole, unexplained)

    def retouch(self, old: Tensor, new: Tensor, drawn: Tensor) -> Move:
        """To other traits. Where those change the layout most, it is painted after `drawn`."""
        move, shown = self.move(old, new), self.with_own(new, self.read(drawn).poses)
        contrast = local_contrast(warp_photos(resized(drawn, SIDE), self.flow(shown, new)))
        before = self.layout(old)
        mask = holes.of_a_trait(before, warp(before, move.flow), move.layout)
        return move._replace(mask=mask, layout=holes.guided(move.layout, contrast))

    def colours(self, photos: Tensor, move: Move) -> Tensor:
        """What the painter draws under the mask."""
        moved = warp_photos(resized(photos, self.side), move.flow)
        return self.painter(moved, move.mask, move.layout).clamp(0, 1)

    def with_traits(self, poses: Tensor, traits: Tensor) -> Tensor:
        own, old = poses.tensor_split([self.pose_size], dim=1)
        return torch.cat([own + self.offsets(traits) - self.offsets(old), traits], dim=1)

    def with_own(self, poses: Tensor, others: Tensor) -> Tensor:
        """The pose of `others`, with the traits of `poses`."""
        own = torch.arange(poses.shape[1], device=poses.device) < self.pose_size
        return torch.where(own, others, poses)

    def forward(self, photos: Tensor, move: Move, small: Tensor | None = None) -> Tensor:
        """Pictures of any size moved, with what no flow can give drawn in. `small` are the same
        pictures at about the painter's size, if they are at hand."""
        moved = warp_photos(photos, move.flow)
        painted = self.colours(photos if small is None else small, move)
        both = F.interpolate(torch.cat([painted, move.mask], 1), moved.shape[2:], mode="bicubic")
        return moved.lerp(both[:, :3], both[:, 3:].clamp(0, 1)).clamp(0, 1)


def _key(trait: str) -> int:
    return zlib.crc32(trait.encode(errors="backslashreplace"))
