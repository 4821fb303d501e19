"""The discriminator of the synthesis stage, with its updates."""

from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.adversarial import discriminator_loss, generator_loss, r1_penalty
from unbraid.losses.bottlenecks import squared_norm
from unbraid.losses.reconstruction import feature_distance
from unbraid.methods.stage import Batch, Losses, Optimiser, Update
from unbraid.nn.augment import Transform
from unbraid.nn.backbones import RESNET
from unbraid.nn.filters import blurred
from unbraid.nn.projected import ProjectedDiscriminator
from unbraid.nn.stylegan import StyleGANDiscriminator
from unbraid.pictures.resizing import resized
from unbraid.settings import Settings, Share, Weight, Widths, when
from unbraid.sizes import area

_EXAMPLE_PIXELS = 64 * 64 * 64
_COMPARED, _RECURRING, _GENTLE = 1024, 0.55, 0.015
_Beta = Annotated[float, Field(ge=0, lt=1)]


class AdversarialSettings(Settings):
    weight: Weight | Literal["auto"] = 0.0
    """Weight of the adversarial loss. 0 trains no discriminator. `auto` is 0 where the images'
    outlines recur, as on a turntable, and 0.015 elsewhere."""
    kind: Literal["projected", "stylegan2"] = "projected"
    """Heads on frozen ImageNet features, or OverLORD's Table 5."""
    widths: Widths = (96, 64, 32, 16, 8)
    """stylegan2: channels at 4, 8, 16... pixels. projected: the first is the heads' width."""
    depth: int = Field(default=3, ge=1, le=4)
    """projected: how many of ResNet-18's stages it sees."""
    pixels: bool = True
    """projected: it also sees the pixels' own grain."""
    judges: Literal["reconstructions", "translations", "both"] = "both"
    """The generated images that it sees. The paper's Eq. 7 has reconstructions."""
    conditional: bool = True
    """Tell it which class each image should be of."""
    content: Weight = 0.006
    """projected: weight of its error in reading the content code from a generated image. Above 0
    it is also told that code. Without both, the generator settles on one pose for each class."""
    matching: Weight = 1.2
    """Weight of the distance between what it sees of a reconstruction and of the image. Where it
    judges only translations, between its means over one and over the reference."""
    augment: Transform = Transform(shift=0.0625, colour=0.2)
    """Changes to every image that it sees."""
    rate: Weight = 1e-2
    """Its learning rate."""
    betas: tuple[_Beta, _Beta] = (0.0, 0.99)
    """Its Adam's."""
    final_share: Share = 0.2
    """The rate falls along a cosine to this share of itself."""
    r1: Weight = 0.5
    """Weight of the R1 penalty."""
    r1_every: int = Field(default=16, ge=1)
    """R1 runs on one step in this many, at that multiple of its weight."""

    def pretrained(self) -> list[str]:
        return [RESNET.weights] if self.weight and self.kind == "projected" else []

    def for_outlines(self, recur: bool) -> Self:
        if self.weight != "auto":
            return self
        return self.model_copy(update={"weight": 0.0 if recur else _GENTLE})

    def unused(self) -> dict[str, str]:
        return (
            when(
                self.kind != "projected",
                "adversarial.kind is not projected",
                "depth",
                "pixels",
                "content",
            )
            | when(not self.r1, "adversarial.r1 is 0", "r1_every")
            | when(
                not self.weight, "adversarial.weight is, or comes to, 0", *self.all_but("weight")
            )
        )


def outlines_recur(data: ImageSet) -> bool:
    """Whether most images have a near twin in their fine lines. Regression alone draws those."""
    distinct = np.unique(data.hashes, return_index=True)[1][:_COMPARED]
    grey = torch.cat(
        [resized(x, 32).mean(1, keepdim=True) for x in data.subset(distinct).batches(64)]
    )
    lines = F.normalize((grey - blurred(grey, 5)).flatten(1))
    return bool((lines @ lines.T).fill_diagonal_(0).amax(1).quantile(0.25) > _RECURRING)


class Adversary(nn.Module):
    def __init__(
        self, settings: AdversarialSettings, data: ImageSet, sizes: dict[str, int]
    ) -> None:
        """`sizes` are the dimensions of the content code and, if there is one, the label code."""
        super().__init__()
        self.settings = settings
        label_size = sizes.get("label", 0) if settings.conditional else 0
        self.network: ProjectedDiscriminator | StyleGANDiscriminator
        if settings.kind == "projected":
            count = min(max(_EXAMPLE_PIXELS // area(data.size), 4), len(data))
            self.network = ProjectedDiscriminator(
                RESNET.load(settings.depth),
                data.images(np.linspace(0, len(data) - 1, count).astype(np.int64)),
                settings.widths[0],
                label_size,
                sizes["content"] if settings.content else 0,
                settings.pixels,
            )
        else:
            self.network = StyleGANDiscriminator(data.size, settings.widths, label_size)

    def fool(self, fakes: Tensor, content: Tensor, real: Codes, batch: Batch) -> Losses:
        """The generator's losses. Fake i has the `content` given, and the rest of real image i."""
        settings = self.settings
        change = settings.augment.draw(fakes)
        with torch.no_grad():
            real_view = self.network.view(change(batch.images))
        view = self.network.view(change(fakes))
        label = None if real.label is None else F.layer_norm(real.label, real.label.shape[1:])
        batch.shared["real"] = real_view, label, real.content
        batch.shared["fake"] = [part.detach() for part in view], label, content.detach()

        scores = self._scores(view, label, content.detach())
        losses = {"adversarial": float(settings.weight) * _mean(list(map(generator_loss, scores)))}
        if (error := self._misreading(view, content.detach())) is not None:
            losses["content"] = settings.content * error
        if settings.matching:
            distance = feature_distance(*([self._matched(x) for x in v] for v in (view, real_view)))
            losses["matching"] = settings.matching * distance / len(view)
        return losses

    def updates(self) -> list[Update]:
        """To follow the update that calls `fool`."""
        settings = self.settings
        optimiser = Optimiser({self.network: settings.rate}, settings.betas, settings.final_share)
        penalty = Update(self._r1, optimiser, settings.r1_every, second_order=True)
        return [Update(self._judge, optimiser), *([penalty] if settings.r1 else [])]

    def _matched(self, maps: Tensor) -> Tensor:
        if self.settings.judges == "translations":
            return maps.mean((2, 3))  # In another pose, so only the means, as in FUNIT.
        return maps[:: 2 if self.settings.judges == "both" else 1]

    def _scores(self, view: list[Tensor], label: Tensor | None, content: Tensor) -> list[Tensor]:
        if isinstance(self.network, ProjectedDiscriminator):
            return self.network(view, label, content)
        return [self.network(view, label)]

    def _judge(self, batch: Batch) -> Losses:
        real, fake = self._scores(*batch.shared["real"]), self._scores(*batch.shared["fake"])
        losses = {"discriminator": _mean(list(map(discriminator_loss, real, fake)))}
        view, _, content = batch.shared["real"]
        if (error := self._misreading(view, content)) is not None:
            losses["reader"] = error / content.shape[1]
        return losses

    def _misreading(self, view: list[Tensor], content: Tensor) -> Tensor | None:
        if isinstance(self.network, ProjectedDiscriminator) and self.settings.content:
            return squared_norm(self.network.read(view) - content)
        return None

    def _r1(self, batch: Batch) -> Losses:
        view, label, content = batch.shared["real"]
        view = [part.detach().requires_grad_() for part in view]
        scores = torch.stack([level.mean(1) for level in self._scores(view, label, content)], 1)
        return {"r1": self.settings.r1 * self.settings.r1_every * r1_penalty(scores, view)}


def _mean(values: list[Tensor]) -> Tensor:
    return torch.stack(values).mean()
