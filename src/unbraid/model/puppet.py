"""One whole photo, whose subject can be put in other poses and given other traits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor

from unbraid.codes import Codes
from unbraid.data.boxes import Box, cut_out
from unbraid.errors import UnbraidError, nearest_names
from unbraid.model.detail import DetailTranslator, Source
from unbraid.model.translation import spelled
from unbraid.nn.detail import Guide, Move
from unbraid.pictures.canvas import Change, changed
from unbraid.sizes import aspect_of, sides

_LARGEST_OTHER_SIDE, _SEAM = 1024, 0.2


@dataclass(frozen=True)
class Shot:
    """A whole picture, and where its subject is."""

    picture: Image.Image
    box: Box


@dataclass(frozen=True)
class Pose:
    """As the generator and as the detail stage know it, one row each."""

    content: Tensor
    detail: Tensor
    guide: Guide | None = None
    """The picture that it was read from, or that it was last moved towards."""

    def moved(self, start: "Pose", end: "Pose", share: float) -> "Pose":
        """By that share of the way from `start` to `end`."""
        content = self.content + share * (end.content - start.content)
        detail = self.detail + share * (end.detail - start.detail)
        return Pose(content, detail, end.guide or self.guide)


def pose_of(translator: DetailTranslator, image: Tensor) -> Pose:
    guide = translator.guide(image)
    return Pose(translator.encode(image).content, guide.poses, guide)


def check_strength(strength: float) -> None:
    if not isinstance(strength, int | float) or not math.isfinite(strength) or abs(strength) > 3:
        raise UnbraidError(f"The strength is {strength}. Give a number from -3 to 3, such as 0.5.")


def traits_named(translator: DetailTranslator, names: str | Sequence[str]) -> tuple[str, ...]:
    """As the model spells them. A combined class stands for all its traits."""
    known = [trait for attribute in translator.attributes for trait in attribute]
    if not known:
        raise UnbraidError(
            "This model has learned no attribute to edit. Train one with a few broad classes, "
            "such as --labels list_attr_celeba.txt:Smiling,Eyeglasses."
        )
    typed = [names] if isinstance(names, str) else list(names)
    if not typed or not all(isinstance(name, str) for name in typed):
        raise UnbraidError(f"Give --to one or more of: {', '.join(known)}.")
    parts = (part for name in typed for part in ([name] if name in known else name.split(",")))
    traits = tuple(dict.fromkeys(_spelled(part.strip(), known) for part in parts))
    for attribute in translator.attributes:
        if len(both := [trait for trait in traits if trait in attribute]) > 1:
            raise UnbraidError(f"A picture cannot be both {' and '.join(both)}. Choose one.")
    return traits


def _spelled(name: str, known: list[str]) -> str:
    if (found := spelled(name, known)) is None:
        nearest = nearest_names(name, known)
        raise UnbraidError(f"There is no class or attribute '{name}'. The nearest are {nearest}.")
    return found


class Puppet:
    def __init__(self, translator: DetailTranslator, shot: Shot, also: Sequence[Shot] = ()) -> None:
        """`also` are other photos of the subject, for the sides that `shot` does not show."""
        self.translator, self.shot = translator, shot
        width, height = sides(translator.networks.size)
        photos = [translator.read(cut_out(s.picture, s.box, width, height)) for s in (shot, *also)]
        self.sources = [translator.source(photo) for photo in photos]
        self.own = photos[0].codes
        self.pose = Pose(self.own.content, self.sources[0].poses)
        codes = Codes.concatenate([photo.codes for photo in photos])
        self.codes = codes.map(lambda code: code.mean(0, keepdim=True))
        self.small, self.also = self._crop(shot, translator.detail.side), also
        self.drawn = 0
        """How many poses were out of every photo's reach."""

    def _crop(self, shot: Shot, most: int = _LARGEST_OTHER_SIDE) -> Tensor:
        aspect = aspect_of(self.translator.networks.size)
        box = Box.of_side(0, 0, max(min(self.shot.box.side, most), 8), aspect)
        crop = cut_out(shot.picture, shot.box, round(box.width), round(box.height))
        return crop.to(self.sources[0].images)

    @cached_property
    def _others(self) -> list[tuple[Source, Tensor]]:
        """What can stand in for the photo, each with its crop at the photo's resolution."""
        detail = self.translator.detail
        plain = list(zip(self.sources, map(self._crop, (self.shot, *self.also)), strict=True))
        mirrored = [(source.mirrored(detail), crop.flip(3)) for source, crop in plain]
        return plain[1:] + mirrored * detail.mirrors

    @torch.no_grad()
    def posed(self, pose: Pose) -> Image.Image:
        """From the photo itself if it can show the pose, else from the nearest stand-in."""
        drawn = self.translator.draw(self.own.replace(content=pose.content))
        short, move = self._tried(self.sources[0], pose, drawn)
        if short <= 1:
            return self._with(move)
        drawn = self.translator.draw(self.codes.replace(content=pose.content))
        tries = [(*self._tried(source, pose, drawn), crop) for source, crop in self._others]
        if usable := [one for one in tries if one[0] <= 1]:
            _, move, crop = min(usable, key=lambda one: one[0])
            return self._replaced(self.translator.detail(crop, move))
        self.drawn += 1
        return self._replaced(drawn)

    def towards(self, pose: Pose, strength: float) -> Image.Image:
        return self.posed(self.pose.moved(self.pose, pose, strength))

    def _tried(self, source: Source, pose: Pose, drawn: Tensor) -> tuple[float, Move]:
        short, move = source.tried(self.translator.detail, pose.detail, drawn, pose.guide)
        return float(short), move

    @torch.no_grad()
    def edited(self, traits: tuple[str, ...], strength: float) -> Image.Image:
        translator, poses = self.translator, self.sources[0].poses
        wanted = translator.with_traits(poses, traits)
        label = translator.label_for(poses).lerp(translator.label_for(wanted, traits), strength)
        drawn = translator.draw(self.own.replace(label=label))
        wanted = poses.lerp(wanted, strength)
        return self._with(translator.detail.retouch(poses, wanted, drawn))

    def _with(self, move: Move) -> Image.Image:
        colours = self.translator.detail.colours(self.small, move)
        return self._changed(move.flow, colours, move.mask)

    def _replaced(self, image: Tensor) -> Image.Image:
        return self._changed(torch.zeros(1, 2, 1, 1), image, torch.ones(1, 1, 1, 1), feather=_SEAM)

    def _changed(self, *maps: Tensor, feather: float = Change.feather) -> Image.Image:
        flow, colours, mask = (values.cpu().float() for values in maps)
        change = Change(flow, colours, mask, feather)
        return changed(self.shot.picture, self.shot.box, change)
