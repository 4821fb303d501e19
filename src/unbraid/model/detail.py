"""Translations that keep a photo's own pixels, wherever those can show what the codes ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.traits import attributes_of, traits_of
from unbraid.model.translation import Encoded, Translator
from unbraid.nn.detail import SIDE, Detail, Guide, Move
from unbraid.nn.filters import blurred, local_contrast
from unbraid.nn.flows import warp_photos
from unbraid.pictures.resizing import resized

_SMEARING, _MIRRORING, _CLEARLY_LESS = 0.9, 0.4, 0.75
_FAITHFUL = 0.04
_SAMPLES, _SLIGHT = 16, 0.35
_LEAST_ERROR, _UNEXPLAINED = 0.02, 0.16


@dataclass(frozen=True)
class Source:
    """Photos that supply detail, row for row."""

    images: Tensor
    poses: Tensor
    redrawn: Tensor
    """What the generator makes of their own codes."""

    def mirrored(self, detail: Detail) -> "Source":
        images = self.images.flip(3)
        return Source(images, detail.read(images).poses, self.redrawn.flip(3))

    def tried(
        self, detail: Detail, wanted: Tensor, drawn: Tensor, guide: Guide | None
    ) -> tuple[Tensor, Move]:
        """The shortfall and the move. The photos keep their traits."""
        move = detail.move(self.poses, detail.with_own(self.poses, wanted), guide)
        return shortfall(self.images, self.redrawn, drawn, move), move


def moved(
    detail: Detail,
    source: Source,
    photos: Tensor,
    wanted: Tensor,
    drawn: Tensor,
    guide: Guide | None,
) -> tuple[Tensor, Tensor]:
    """`photos`, which are the source's at any size, in the wanted poses, and their shortfall.

    A turn from one side to the other is far shorter for the mirror image, so that serves instead.
    """
    short, move = source.tried(detail, wanted, drawn, guide)
    small = source.images
    if detail.mirrors:
        other_short, other = source.mirrored(detail).tried(detail, wanted, drawn, guide)
        nearer = (move.strain > _MIRRORING) & (other.strain < _CLEARLY_LESS * move.strain)
        flips = (other_short <= 1) & (nearer | (short > 1))
        pairs = [(short, other_short), (photos, photos.flip(3)), (small, small.flip(3))]
        short, photos, small, *fields = (
            torch.where(flips.view(-1, *[1] * (own.ndim - 1)), theirs, own)
            for own, theirs in (*pairs, *zip(move, other, strict=True))
        )
        move = Move(*fields)
    return detail(photos, move, small), short


def shortfall(photo: Tensor, redrawn: Tensor, drawn: Tensor, move: Move) -> Tensor:
    """Above 1, the pose is out of the photo's reach, and the codes' drawing must serve.

    Either the flow would smear the subject, or the photo shows another side of it. Then no flow
    gives the new layout, or the moved photo is much less like the drawing of the new codes than
    the photo is like its own.
    """
    images = [resized(one, SIDE) for one in (photo, redrawn, drawn)]
    images.append(warp_photos(images[0], move.flow))
    own, redrawn, drawn, made = (
        local_contrast(F.avg_pool2d(x, 2))[:, 0].flatten(1) for x in images
    )
    before, after = (1 - F.cosine_similarity(*pair) for pair in ((own, redrawn), (made, drawn)))
    # The worse the generator redraws the photo, the less its word counts.
    doubt = (images[0] - images[1]).abs().mean((1, 2, 3)) / _FAITHFUL
    other_side = torch.maximum(after / (before + _LEAST_ERROR), move.unexplained / _UNEXPLAINED)
    return torch.maximum(other_side / (1 + doubt**3), move.strain / _SMEARING)


class DetailTranslator(Translator):
    """Where a picture comes with its codes, it supplies the detail."""

    @property
    def detail(self) -> Detail:
        assert self.networks.detail is not None
        return self.networks.detail

    @torch.no_grad()
    def guide(self, images: Tensor) -> Guide:
        return self.detail.read(images.to(self._weight()))

    def poses(self, images: Tensor) -> Tensor:
        return self.guide(images).poses

    def source(self, photos: Encoded) -> Source:
        assert photos.images is not None
        images = photos.images.to(self._weight())
        return Source(images, self.poses(images), self.draw(photos.codes))

    def draw(self, codes: Codes) -> Tensor:
        return self.decode(codes).to(self._weight())

    @cached_property
    def attributes(self) -> list[dict[str, int]]:
        """For each attribute that the stage has learned, where its traits are in a pose."""
        slots = (
            {trait: slot for trait in traits if (slot := self.detail.slot(trait)) is not None}
            for traits in (attributes_of(self.classes) if self.classes else [])
        )
        return [traits for traits in slots if len(traits) > 1]

    @cached_property
    def class_is_slight(self) -> bool:
        """Whether a class is an attribute, such as a smile, rather than an object or a species."""
        if not self.attributes or self.code_bank is None:
            return False
        if len(self.attributes) > 1 or any(name.startswith("not_") for name in self.classes):
            return True
        kept = [self.code_bank.of_class(number) for number in range(len(self.classes))]
        turns = torch.arange(max(_SAMPLES // len(kept), 1))
        own = Codes.concatenate([codes[turns % len(codes)] for codes in kept])
        others = own.map(lambda code: code.roll(len(turns), 0))
        drawn, relabelled = (
            self.decode(own),
            self.decode(own.replace(label=others.present()["label"])),
        )
        whole = (self.decode(others) - drawn).abs().mean()
        return bool((relabelled - drawn).abs().mean() < _SLIGHT * whole)

    def with_traits(self, poses: Tensor, traits: tuple[str, ...]) -> Tensor:
        marked = poses.clone()
        for attribute in self.attributes:
            for trait in attribute.keys() & traits:
                marked[:, list(attribute.values())] = 0
                marked[:, attribute[trait]] = 1
        return self.detail.with_traits(poses, marked[:, self.detail.pose_size :])

    @torch.no_grad()
    def blend(
        self,
        start: Encoded,
        end: Encoded,
        shares: Mapping[str, float | Tensor],
        keeps_start: bool = False,
    ) -> Tensor:
        codes = self.mixed(start, end, shares)
        columns = {
            name: torch.as_tensor(shares.get(name, 0.0)).float().expand(len(codes), 1)
            for name in codes.present()
        }
        parts = []
        for rows in torch.arange(len(codes)).split(self.batch_size):
            first, last = start[rows % len(start)], end[rows % len(end)]
            some = {name: column[rows].to(self._weight()) for name, column in columns.items()}
            parts.append(self._blend(first, last, codes[rows], some, keeps_start))
        return torch.cat(parts).cpu().float()

    def _blend(
        self, start: Encoded, end: Encoded, codes: Codes, shares: dict[str, Tensor], keeps: bool
    ) -> Tensor:
        drawn = self.draw(codes)
        first, *others = (share for name, share in shares.items() if name != "content")
        together = all(torch.equal(first, other) for other in others)
        # Where a slight class is all that is swapped, the subject is the content picture's.
        keeps = keeps or (codes.style is None and end.images is not None)
        if together and not (keeps and self.class_is_slight):
            weights = [(start, 1 - first), (end, first)]
        else:
            weights = [(start, torch.ones_like(first))]
        wanted = guide = None
        if start.images is not None and not shares["content"].any():
            wanted = (guide := self.guide(start.images)).poses
        elif start.images is not None and end.images is not None:
            wanted = self.poses(start.images).lerp(self.poses(end.images), shares["content"])
        result = plain = resized(drawn, self.size)
        for photos, weight in weights:
            if photos.images is None or not weight.any():
                continue
            source = self.source(photos)
            if len(weights) == 1:
                made, short = self._restyled(source, photos, end, codes, drawn, shares, wanted)
            else:
                alone = drawn if (weight == 1).all() else self.draw(_posed(photos, codes))
                poses = self.aim(source, alone) if wanted is None else wanted
                large = resized(source.images, self.size)
                made, short = moved(self.detail, source, large, poses, alone, guide)
            usable = (short <= 1) & (weight[:, 0] >= 0) & (weight[:, 0] <= 1)
            result = result + (weight * usable[:, None])[..., None, None] * (made - plain)
        return result.clamp(0, 1)

    def aim(self, source: Source, drawn: Tensor) -> Tensor:
        """Where no picture shows the wanted pose, the step to it is read from two drawings."""
        return source.poses + self.poses(drawn) - self.poses(source.redrawn)

    def _restyled(
        self,
        source: Source,
        photos: Encoded,
        end: Encoded,
        codes: Codes,
        drawn: Tensor,
        shares: dict[str, Tensor],
        wanted: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """The photo with another class's traits, and in another style's colours."""
        posed = _posed(photos, codes)
        wanted = self.aim(source, self.draw(posed)) if wanted is None else wanted
        poses = self.detail.with_own(source.poses, wanted)
        move = None
        if "label" in shares and self.class_is_slight:
            classes = self._nearest_classes(end.codes.present()["label"])
            theirs = map(self.with_traits, poses.split(1), classes)
            poses = poses.lerp(torch.cat(list(theirs)), shares["label"])
            move = self.detail.retouch(source.poses, poses, drawn)
        tint = torch.zeros_like(drawn)
        if "style" in shares and shares["style"].any():
            unstyled = self.draw(codes.replace(style=posed.present()["style"]))
            tint = _softened(drawn - unstyled)
        move = move or self.detail.move(source.poses, poses)
        made = self.detail(resized(source.images, self.size), move)
        short = shortfall(source.images, source.redrawn, drawn - tint, move)
        if "label" in shares and not self.class_is_slight:  # Its class is who it is.
            short = short.masked_fill(shares["label"][:, 0] != 0, torch.inf)
        return made + F.interpolate(tint, made.shape[2:], mode="bicubic"), short

    @cached_property
    def _class_labels(self) -> Tensor:
        assert self.code_bank is not None
        kept = (self.code_bank.of_class(number) for number in range(len(self.classes)))
        return torch.stack([codes.present()["label"].mean(0) for codes in kept])

    def _nearest_classes(self, labels: Tensor) -> list[tuple[str, ...]]:
        traits = traits_of(self.classes)
        return [traits[number] for number in torch.cdist(labels, self._class_labels).argmin(1)]

    def label_for(self, pose: Tensor, insisted: tuple[str, ...] = ()) -> Tensor:
        """That of the class whose traits are most like those of one pose."""
        shares = {t: float(pose[0, slot]) for some in self.attributes for t, slot in some.items()}
        shares |= dict.fromkeys(insisted, len(self.attributes))
        fits = [sum(shares.get(trait, 0) for trait in row) for row in traits_of(self.classes)]
        return self._class_labels[[fits.index(max(fits))]]


def detailed(plain: Translator) -> DetailTranslator:
    return plain.changed(DetailTranslator, plain.networks.size)


def _posed(photos: Encoded, codes: Codes) -> Codes:
    return photos.codes.replace(content=codes.content)


def _softened(change: Tensor) -> Tensor:
    """Only its colours: a drawing's outlines are not quite the photo's, and would be ghosts."""
    side = min(change.shape[2:]) // 16 * 2 + 1
    return blurred(blurred(change, side), side)
