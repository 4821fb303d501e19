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

from unbraid.nn.filters import blurred, local_contrast, ramp
from unbraid.nn.flows import from_halfway, places, strain, warp, warp_photos
from unbraid.nn.layers import channels_last, he
from unbraid.pictures.resizing import resized
from unbraid.sizes import Size, area

SIDE = 64
"""Poses are read from a square of this side, whatever the model's size."""
MOST_TRAITS = 32
_CELLS, _HIDDEN = 16, 128
MOST_STRAIN = 0.55
_RIGID, _RIGID_SCALE, _MOST_ZOOM = 6, 0.05, 0.04
_ALIKE, _FAINTEST, _CLEAR_CHANGE = 0.55, 2.5, 0.25
_TRUSTED, _EXPRESSED, _NODDED = (0.3, 0.55), 0.5, 0.6
_REACH, _CHANGED = (9, 15), (0.25, 0.4)
_KEPT, _PAINTED = 0.23, 0.35
"""Where typical layouts differ by less than the one, the photo is kept; by the other, painted."""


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


def _convolution(inputs: int, outputs: int, halves: bool = False) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, *((4, 2, 1) if halves else (3, 1, 1)))
    return nn.Sequential(he(layer), nn.SiLU())


class Painter(nn.Module):
    """A U-net that fills a hole with the given layout, in the colours around it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width, 3 * width // 2, 2 * width]
        self.down = nn.ModuleList(
            _convolution(*pair, halves=True) for pair in pairwise([6, *widths])
        )
        self.middle = _convolution(widths[2], widths[2])
        self.up = nn.ModuleList(
            [_convolution(widths[2], widths[1]), _convolution(widths[1], width)]
        )
        self.last = nn.Sequential(
            _convolution(width, width), he(nn.Conv2d(width, 16, 3, 1, 1), 0.1)
        )

    def forward(self, images: Tensor, mask: Tensor, layout: Tensor) -> Tensor:
        hole = F.interpolate((4 * mask).clamp(max=1), images.shape[2:], mode="bilinear")
        layout = F.interpolate(layout, images.shape[2:], mode="bicubic")
        # A first guess from the surroundings, so that the network adds only the structure.
        known, reach = 1 - hole, images.shape[2] // 8
        sums = F.avg_pool2d(torch.cat([images * known, known + 1e-4], dim=1), reach)
        sums = F.interpolate(sums + 0.02 * blurred(sums, 3), images.shape[2:], mode="bilinear")
        filled = images.lerp(sums[:, :3] / sums[:, 3:], hole)
        maps, skips = channels_last(torch.cat([4 * filled - 2, hole, 2 * layout], dim=1)), []
        for layer in self.down:
            maps = layer(maps)
            skips.append(maps)
        maps = self.middle(maps) + skips.pop()
        for layer in self.up:
            maps = F.interpolate(layer(maps), scale_factor=2) + skips.pop()
        colours, gain = F.pixel_shuffle(self.last(maps).float(), 2).split(3, dim=1)
        # The layout's own edges pass straight through, which keeps them sharp.
        return filled + hole * (colours / 2 + (0.15 + gain) * filled * layout[:, :1])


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
            *(_convolution(*pair, halves=True) for pair in pairwise(widths)),
            nn.Flatten(),
            he(nn.Linear(widths[-1] * (SIDE // 16) ** 2, _HIDDEN)),
            nn.SiLU(),
            he(nn.Linear(_HIDDEN, inputs), 0.3),
        )
        self.layouts = _perceptron(inputs, 2 * SIDE**2, 0.04)
        self.flows = _perceptron(2 * inputs, _RIGID + 2 * _CELLS**2, 0)
        self.depths = _perceptron(inputs, _CELLS**2, 0)
        self.painter = Painter(width)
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
        new = old.lerp(new, MOST_STRAIN / whole.clamp(min=MOST_STRAIN)[:, None])
        flow, layout = self.flow(old, new), self.layout(new)
        before = self.layout(old)
        mask = _hole(unlikeness(before, layout, flow), warp(before, flow), layout)
        alike = F.cosine_similarity(warp(before, flow).flatten(1), layout.flatten(1))
        if guide is not None:
            shown = warp_photos(guide.contrast, self.flow(guide.poses, new))
            # Where a hand or a microphone hides the guide's subject, it says nothing.
            both, first, second = _products(shown, layout, 11)
            trust = ramp(both / (first * second + 1e-6).sqrt(), *_TRUSTED)
            layout = layout.lerp(guided(layout, shown), trust)
            # The guide is another individual, whose proportions pass for expression and nod.
            flow = self.flow(old, new, _EXPRESSED, _NODDED)
        return Move(flow, mask, layout, whole, 1 - alike)

    def retouch(self, old: Tensor, new: Tensor, drawn: Tensor) -> Move:
        """To other traits. Where those change the layout most, it is painted after `drawn`."""
        move, shown = self.move(old, new), self.with_own(new, self.read(drawn).poses)
        drawn = warp_photos(resized(drawn, SIDE), self.flow(shown, new))
        before, after, flow = self.layout(old), move.layout, move.flow
        change = _change(before, after)
        mask = ramp(change / change.amax((2, 3), keepdim=True).clamp(min=_CLEAR_CHANGE), 0.42, 0.62)
        # What stays, such as an eye behind new glasses, is still the photo's.
        both, first, second = _products(warp(before, flow), after, 5)
        stays = ramp(both, 0.12, 0.3) * ramp(both / (first * second + 1e-6).sqrt(), 0.6, 0.8)
        mask = torch.maximum(move.mask, mask * (1 - stays))
        return move._replace(mask=mask, layout=guided(after, local_contrast(drawn)))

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


def unlikeness(old: Tensor, new: Tensor, flow: Tensor, alike: float = _ALIKE) -> Tensor:
    """Around each place, how much the moved layout contradicts the new one.

    It is 0 while their cosine is above `alike`: a fainter or narrower eye is still the photo's.
    A pattern that is under 1 / `_FAINTEST` of the other has come or gone.
    """
    both, first, second = _products(warp(old, flow), new, 7)
    crossed = (alike * (first * second).sqrt() - both).clamp(min=0).sqrt()
    lone = torch.maximum(first, second).sqrt() - _FAINTEST * torch.minimum(first, second).sqrt()
    return torch.maximum(crossed, lone)


def _change(before: Tensor, after: Tensor) -> Tensor:
    return blurred(blurred((after - before).square().sum(1, keepdim=True), 5), 5).sqrt()


def _hole(unlike: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """All that changes around a contradiction: half of a mouth, repainted, would be a blotch."""
    seeds = blurred(
        ramp(
            F.max_pool2d(blurred(unlike, 3), _REACH, 1, [n // 2 for n in _REACH]), _KEPT, _PAINTED
        ),
        5,
    )
    return seeds * ramp(_change(before, after), *_CHANGED)


def guided(layout: Tensor, contrast: Tensor) -> Tensor:
    """A picture's own lightness with the typical redness, so that its colours stay its own."""
    return torch.cat([contrast[:, :1], layout[:, 1:]], dim=1)


def _products(first: Tensor, second: Tensor, side: int) -> tuple[Tensor, ...]:
    """The local means of their product and of their squares."""
    products = torch.stack([first * second, first * first, second * second], dim=1).sum(2)
    return blurred(products, side).split(1, dim=1)


def _key(trait: str) -> int:
    return zlib.crc32(trait.encode(errors="backslashreplace"))
