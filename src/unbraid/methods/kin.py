"""Kin: LORD with no labels. An image is drawn in the style of another that looks like it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.methods import presets
from unbraid.methods.adversary import AdversarialSettings
from unbraid.methods.anchors import MOST_FITTED, components
from unbraid.methods.base import register
from unbraid.methods.bottleneck import Bottlenecked, BottleneckSettings
from unbraid.methods.kinship import KinshipSettings, find_kin, reduced
from unbraid.methods.latent import CodesSettings, StyledByRest, SynthesisSettings
from unbraid.methods.stage import Batch, Losses, Stage, Update, batches_of
from unbraid.nn.descriptors import BackdropStyle, Describer
from unbraid.nn.layers import perceptron
from unbraid.nn.pretrained import RESNET18
from unbraid.nn.rows import exchanged, some, uniform
from unbraid.nn.tables import CodeTable
from unbraid.settings import Share, Weight, Width

_TURN_SPREAD = 4.0  # Against the noise on the content code.


class KinSettings(BottleneckSettings):
    style_size: Width = 128
    """Dimensions of the style code."""
    content_penalty: Weight = 6e-4
    """Weight of the content code's squared norm."""
    style_rate: Weight = 0.1
    """Learning rate of the free codes that kin pool. 0 leaves them out."""
    own: Share = 0.0
    """The share of images that are drawn in their own style, not in one of their kin's."""
    backdrop: bool = True
    """Let an image's style follow the mean colour of its own border."""
    swaps: Share = 0.5
    """The encoders also learn from generated swaps, this many for each real image."""
    turns: int = Field(default=2, ge=0, le=16)
    """Dimensions of the content code that are drawn towards what changes sign in a mirror."""
    kin: KinshipSettings = KinshipSettings()
    codes: CodesSettings = CodesSettings(visits=12)
    synthesis: SynthesisSettings = SynthesisSettings(
        share=0.25, batch_size=16, rate=6e-4, momentum=0, average=0.99, code_weight=0.1
    )
    adversarial: AdversarialSettings = AdversarialSettings(
        weight=0.01, judges="reconstructions", content=1e-3, matching=0.35
    )

    def pretrained(self) -> list[str]:
        return super().pretrained() + ([RESNET18] if self.kin.pretrained else [])

    def for_labels(self, labels: NDArray[np.int64] | None) -> "KinSettings":
        if self.kin.pretrained or not self.adversarial.pretrained():
            return self
        without = self.adversarial.model_copy(update={"weight": 0.0})
        return self.model_copy(update={"adversarial": without})


@register
class Kin(Bottlenecked[KinSettings]):
    name = "kin"
    settings_type = KinSettings
    paper_epochs = 400
    presets = presets.named(presets.KIN_TINY, presets.KIN_BASE, presets.KIN_PAPER)
    traits: Tensor
    kin: Tensor
    inherited: Tensor
    anchors: Tensor

    def __init__(self, settings: KinSettings, size: int) -> None:
        super().__init__(settings, size)
        content, style = settings.content_size, settings.style_size
        self.generator = StyledByRest(settings.generator.build(size, content, style))
        self.encoders = self.build_encoders({"content": content, "style": style})

    def prepare(self, data: ImageSet) -> None:
        settings, kin, images = self.settings, self.settings.kin, len(data)
        size = settings.style_size
        self.describer = Describer(kin.view_size if kin.pretrained else None)
        super().prepare(data)
        self.styler = nn.Sequential(*perceptron(kin.traits, 256), nn.Linear(256, size))
        self.style_table = CodeTable(images, size) if settings.style_rate else None
        self.backdrop = BackdropStyle(size) if settings.backdrop else None
        self.register_buffer("traits", torch.zeros(images, kin.traits))
        self.register_buffer("kin", torch.zeros(images, kin.count, dtype=torch.int64))
        self.register_buffer("inherited", torch.zeros(images, size))
        self.turns = min(settings.turns, settings.content_size)
        self.register_buffer("anchors", torch.zeros(images, self.turns), persistent=self.turns > 0)

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        first, *later = super().stages(steps, warm)
        return [replace(first, precompute=partial(self._find_kin, warm)), *later]

    @torch.no_grad()
    def _find_kin(self, warm: bool, rows: NDArray[np.int64]) -> None:
        rows, device = np.random.default_rng(0).permutation(rows), self.kin.device
        described = (self.describer(batch.images) for batch in batches_of(self.data, rows, device))
        found = reduced(described)
        traits, kin = find_kin(self.settings.kin, found)
        self.traits[rows] = traits.to(device) * math.sqrt(traits.shape[1])
        self.kin[rows] = torch.tensor(rows)[kin].to(device)
        for parameter in self.styler[-1].parameters():
            parameter.zero_()
        if self.style_table is not None:
            self.style_table.codes.zero_()
        if warm:
            self._inherit(rows)
        else:
            turn = found["turn"] - found["turn"][kin].mean(1)  # What kin share is no pose.
            turn = _TURN_SPREAD * turn @ components(turn[:MOST_FITTED], self.turns)
            self.anchors[rows] = turn.to(device)
        self.content_table.codes[rows, : self.turns] = self.anchors[rows]

    def _inherit(self, rows: NDArray[np.int64]) -> None:
        """The traits are new, so a trained generator's codes start from what its encoder says."""
        for batch in batches_of(self.data, rows, self.kin.device):
            codes = self.encode(batch.images)
            self.inherited[batch.indices] = codes.appearance() - self._backdrop_style(batch)
            self.anchors[batch.indices] = codes.content[:, : self.turns]

    def _backdrop_style(self, batch: Batch) -> Tensor | float:
        return 0.0 if self.backdrop is None else self.backdrop(batch.images)

    def _codes(self, batch: Batch, lenders: Tensor) -> Codes:
        """Each image's own content and backdrop, with the object of its lender."""
        style = self.inherited[lenders] + self.styler(self.traits[lenders])
        if self.style_table is not None:
            free = self.style_table(self.kin[lenders].flatten())
            style = style + free.unflatten(0, (len(lenders), -1)).mean(1)
        return Codes(self.content_table(batch.indices), style + self._backdrop_style(batch))

    def learned_codes(self, batch: Batch) -> Codes:
        return self._codes(batch, batch.indices)

    def code_updates(self, warm: bool) -> list[Update]:
        settings = self.settings
        rates = dict.fromkeys([self.generator, self.styler], settings.codes.rate)
        rates[self.content_table] = settings.content_rate
        if self.style_table is not None:
            rates[self.style_table] = settings.style_rate
        if self.backdrop is not None:
            rates[self.backdrop] = settings.codes.rate
        return [Update(self.objective, settings.codes.optimiser(rates))]

    def objective(self, batch: Batch) -> Losses:
        settings, (whether, which) = self.settings, (uniform(batch.indices, 2) + 1) / 2
        place = (which * settings.kin.count).long().clamp(max=settings.kin.count - 1)
        lenders = torch.where(whether < settings.own, batch.indices, self.kin[batch.indices, place])
        prior = F.pad(self.anchors[batch.indices], (0, settings.content_size - self.turns))
        return self.reconstruct(self._codes(batch, lenders), batch.images, prior)

    def examples(self, batch: Batch) -> tuple[Tensor, Codes]:
        """Real images tie each pose to few objects. Swaps teach the encoders to part them."""
        images, codes = super().examples(batch)
        if not self.settings.swaps:
            return images, codes
        swapped = codes.replace(content=exchanged(codes.content))
        swapped = swapped.map(partial(some, share=self.settings.swaps))
        drawn = self.generator(swapped).clamp(0, 1)
        return torch.cat([images, drawn]), Codes.concatenate([codes, swapped])
