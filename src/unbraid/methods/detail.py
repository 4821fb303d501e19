"""Training the detail stage, from pairs of still images. It needs nothing of the other stages."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet
from unbraid.data.splits import classes_are_fine
from unbraid.data.traits import attributes_of, traits_of
from unbraid.losses.bottlenecks import noisy, squared_norm
from unbraid.methods import parts
from unbraid.methods.sampling import affordable_images, balanced, classmates
from unbraid.methods.stage import DETAIL, Batch, Losses, Stage, StageSettings, Update
from unbraid.nn.detail import MOST_TRAITS, SIDE, Detail, weighted_strain
from unbraid.nn.filters import blurred, local_contrast, ramp
from unbraid.nn.flows import bending, from_halfway, warp
from unbraid.nn.holes import guided, unlikeness
from unbraid.nn.pretrained import DINOV2
from unbraid.nn.rows import some, uniform
from unbraid.pictures.resizing import resized
from unbraid.settings import Weight, when

_LAYOUT_WEIGHT, _POSE_PENALTY = 3.0, 1e-3
_PARTS_WEIGHT, _PARTS_VISITS = 1.0, 40
_REST_STRAIN, _REST_LENGTH = 0.4, 0.1


class DetailSettings(StageSettings):
    share: Weight = 0.5
    """The stage's relative number of steps. With 0, the codes draw alone."""
    batch_size: int = Field(default=16, ge=2, le=8192)
    """Pairs of images a step."""
    rate: Weight = 2.5e-3
    """The networks' learning rate."""
    pose_size: int = Field(default=12, ge=1, le=64)
    """How many numbers describe a pose. More follow it closer, and take more of its subject."""
    pose_noise: Weight = 0.15
    """Deviation of the noise on them."""
    bending: Weight = 12.0
    """Weight of the flow's thin-plate energy."""
    strain: Weight = 0.04
    """Weight of the flow's stretch on the subject. More keeps the subject, and turns it less."""
    rigidity: Weight = 1.0
    """Weight of the flow that is no turn or shift. More keeps the subject, and less of a smile."""
    width: int = Field(default=24, ge=2, le=512)
    """Channels of the painter's first layer."""
    mirror: bool = True
    """Train on mirrored images too, and use a photo's mirror image for its far side."""
    parts: bool | Literal["auto"] = "auto"
    """Also align DINOv2's features, which animals need. `auto` does if the model finds subjects."""

    def pretrained(self) -> list[str]:
        return [DINOV2] if self.share and self.parts is True else []

    def unused(self) -> dict[str, str]:
        return when(not self.share, "detail.share is 0", *self.all_but("share"))


class DetailTraining(nn.Module):
    traits: Tensor
    """Classes x slots: 1 where a class has the trait."""

    def __init__(self, settings: DetailSettings, data: ImageSet, labelled: bool) -> None:
        super().__init__()
        self.settings, self.count = settings, len(data)
        self.parts = parts.Parts(data) if settings.pretrained() else None
        self.labels = data.labels if labelled else None
        self.fine = self.labels is not None and classes_are_fine(self.labels)
        names = [trait for attribute in attributes_of(data.classes) for trait in attribute]
        few = self.labels is not None and not self.fine and 1 < len(names) <= MOST_TRAITS
        self.names, self.rows = (names, traits_of(data.classes)) if few else ([], [])
        self.register_buffer("traits", torch.zeros(len(self.rows), MOST_TRAITS), persistent=False)

    def stage(self, networks: Detail, steps: int) -> Stage:
        """Two pictures of one object differ only in pose. Failing that, any two are compared."""
        settings, images = self.settings, np.arange(self.count)
        if not self.traits.is_meta:
            self._place_traits(networks)
        epoch = images if self.labels is None or self.fine else balanced(images, self.labels)
        objects = self.labels if self.fine and self.labels is not None else np.zeros_like(images)
        survey = None
        if self.parts is not None:
            limit = np.clip(steps * settings.batch_size // _PARTS_VISITS, 2, parts.MOST_IMAGES)
            survey = affordable_images(self.count, self.labels, limit)
            # Those images go with each other, and make half of an epoch or more.
            has_parts = np.isin(images, survey)
            objects, repeats = 2 * objects + has_parts, math.ceil(self.count / len(survey)) - 1
            epoch = np.repeat(epoch, np.where(has_parts[epoch], max(repeats, 1), 1))
        update = Update(
            lambda batch: self.loss(networks, batch), settings.optimiser({networks: settings.rate})
        )
        return Stage(
            DETAIL,
            epoch,
            settings.batch_size,
            [update],
            companions=classmates(images, objects),
            mirror=settings.mirror,
            precompute=None if self.parts is None else self.parts.find,
            survey=survey,
        )

    def _place_traits(self, networks: Detail) -> None:
        networks.learn(self.names)
        self.traits.zero_()
        for number, row in enumerate(self.rows):
            for slot in filter(None, map(networks.slot, row)):
                self.traits[number, slot - networks.pose_size] = 1

    def loss(self, networks: Detail, batch: Batch) -> Losses:
        settings, pair = self.settings, (batch, *batch.companions)
        images = torch.cat([resized(one.images, SIDE) for one in pair])
        contrasts = local_contrast(images), local_contrast(F.avg_pool2d(images, 2))
        own, logits = networks.scores(contrasts[0])
        traits, losses = torch.zeros_like(logits), Losses()
        if self.names:
            traits, used = torch.cat([self.traits[one.labels] for one in pair]), networks.slots >= 0
            errors = F.binary_cross_entropy_with_logits(logits, traits, reduction="none")
            losses["traits"] = 0.1 * (errors * used).sum(1).mean() / used.sum()
            losses["offsets"] = F.mse_loss(networks.offsets(traits).float(), own.detach())
        own_noisy = torch.cat([noisy(half, settings.pose_noise) for half in own.chunk(2)])
        poses = torch.cat([own_noisy, traits], dim=1)
        old, new = poses.chunk(2)
        layouts, (rigid, rest) = networks.layout(poses), networks.halfway(old, new)
        halfway, (first, second) = rigid + rest, layouts.detach().chunk(2)
        strains = settings.strain * weighted_strain(halfway, first + second)
        # What is not rigid may be an expression, but also another individual's shape.
        deformed = _REST_STRAIN * weighted_strain(rest, first + second).mean()
        deformed = deformed + _REST_LENGTH * (rest.square().sum(1) + 1e-6).sqrt().mean()
        losses |= {
            "layout": _LAYOUT_WEIGHT * F.mse_loss(layouts, contrasts[0]),
            "bottleneck": _POSE_PENALTY * squared_norm(own),
            "flow": sum(_mismatch(contrast, halfway) for contrast in contrasts)
            + settings.bending * bending(halfway)
            + strains.mean()
            + settings.rigidity * deformed,
        }
        if self.parts is not None:
            maps = torch.cat([self.parts.of(one) for one in pair])
            losses["parts"] = _PARTS_WEIGHT * parts.mismatch(maps, torch.cat([rigid, -rigid]))
        # The painter has a guide for half of its images.
        shown = guided(first, contrasts[0].chunk(2)[0])
        hints = torch.where(uniform(first, 1).view(-1, 1, 1, 1) > 0, shown, first)
        halves = (some(x, 0.5) for x in (batch.images, hints, first, second, halfway.detach()))
        return losses | _painter_losses(networks, *halves)


def _painter_losses(
    networks: Detail, images: Tensor, hints: Tensor, layout: Tensor, other: Tensor, halfway: Tensor
) -> Losses:
    """Each image gets a hole where its companion's pixels would fail it most, and is restored."""
    moved = warp(other, from_halfway(-halfway))
    unlike, contradicted = unlikeness(moved, layout, alike=1), 10 * unlikeness(moved, layout) ** 2
    mask = blurred(ramp(unlike / (unlike.amax((2, 3), keepdim=True) + 1e-3), 0.5, 0.85), 3)
    real = resized(images, networks.side)
    errors = networks.painter(real, mask, hints) - real
    edges = sum(errors.diff(1, axis).abs().mean() for axis in (2, 3))
    return {
        "painter": errors.abs().mean() + edges,
        "contradictions": 0.1 * (networks.contradictions - contradicted).square().mean(),
    }


def _mismatch(contrast: Tensor, halfway: Tensor) -> Tensor:
    """Less the correlation of the pairs' layouts, where they meet."""
    first, second = warp(contrast, torch.cat([halfway, -halfway])).chunk(2)
    return -(first * second).mean()
