"""Kin: LORD with no labels. An image is drawn in the style of another that looks like it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.bottlenecks import noisy, squared_norm
from unbraid.methods import presets
from unbraid.methods.base import register
from unbraid.methods.kinship import KinshipSettings, find_kin, reduced
from unbraid.methods.latent import (
    CodesSettings,
    LatentMethod,
    LatentSettings,
    StyledByRest,
    SynthesisSettings,
)
from unbraid.methods.stage import Batch, Losses, Stage, StageSettings, Update, batches_of
from unbraid.nn.layers import perceptron
from unbraid.nn.looks import Describer
from unbraid.nn.pretrained import RESNET18
from unbraid.nn.rows import uniform
from unbraid.nn.tables import CodeTable
from unbraid.settings import Share, Weight, Width


class KinSettings(LatentSettings):
    style_size: Width = 128
    """Dimensions of the style code."""
    content_noise: Weight = 1.0
    """Deviation of the noise on the content code."""
    content_penalty: Weight = 6e-4
    """Weight of the content code's squared norm."""
    content_rate: Weight = 0.3
    """Learning rate of the content codes."""
    own: Share = 0.4
    """The share of images that are drawn in their own style, not in one of their kin's."""
    kin: KinshipSettings = KinshipSettings()
    codes: CodesSettings = CodesSettings(visits=20)
    encoders: StageSettings = StageSettings(share=0.3)
    synthesis: SynthesisSettings = SynthesisSettings(share=0.15, rate=3e-4, code_weight=0.1)

    def pretrained(self) -> list[str]:
        return super().pretrained() + ([RESNET18] if self.kin.pretrained else [])


@register
class Kin(LatentMethod[KinSettings]):
    name = "kin"
    settings_type = KinSettings
    paper_epochs = 400
    presets = presets.named(presets.KIN_TINY, presets.KIN_BASE, presets.KIN_PAPER)
    traits: Tensor
    kin: Tensor
    inherited: Tensor

    def __init__(self, settings: KinSettings, size: int) -> None:
        super().__init__(settings, size)
        content, style = settings.content_size, settings.style_size
        self.generator = StyledByRest(settings.generator.build(size, content, style))
        self.encoders = self.build_encoders({"content": content, "style": style})

    def prepare(self, data: ImageSet) -> None:
        settings, kin, images = self.settings, self.settings.kin, len(data)
        self.describer = Describer(kin.view_size if kin.pretrained else None)
        super().prepare(data)
        self.content_table = CodeTable(images, settings.content_size)
        self.styler = nn.Sequential(
            *perceptron(kin.traits, 256), nn.Linear(256, settings.style_size)
        )
        self.register_buffer("traits", torch.zeros(images, kin.traits))
        self.register_buffer("kin", torch.zeros(images, kin.count, dtype=torch.int64))
        self.register_buffer("inherited", torch.zeros(images, settings.style_size))

    def adopt(self, codes: Codes) -> None:
        self.content_table.codes.copy_(codes.content)

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        first, *later = super().stages(steps, warm)
        return [replace(first, survey=partial(self._find_kin, warm)), *later]

    @torch.no_grad()
    def _find_kin(self, warm: bool, rows: NDArray[np.int64]) -> None:
        rows, device = np.random.default_rng(0).permutation(rows), self.kin.device
        described = (self.describer(batch.images) for batch in batches_of(self.data, rows, device))
        traits, kin = find_kin(self.settings.kin, **reduced(described))
        self.traits[rows] = traits.to(device) * math.sqrt(traits.shape[1])
        self.kin[rows] = torch.tensor(rows)[kin].to(device)
        for parameter in self.styler[-1].parameters():
            parameter.zero_()
        # The traits are new, so a trained generator's styles start from what its encoder says.
        for batch in batches_of(self.data, rows, device) if warm else ():
            self.inherited[batch.indices] = self.encode(batch.images).appearance()

    def _style(self, rows: Tensor) -> Tensor:
        return self.inherited[rows] + self.styler(self.traits[rows])

    def learned_codes(self, batch: Batch) -> Codes:
        return Codes(self.content_table(batch.indices), self._style(batch.indices))

    def perturbed(self, codes: Codes) -> Codes:
        return codes.replace(content=noisy(codes.content, self.settings.content_noise))

    def code_updates(self, warm: bool) -> list[Update]:
        settings = self.settings
        rates = dict.fromkeys([self.generator, self.styler], settings.codes.rate)
        optimiser = settings.codes.optimiser(rates | {self.content_table: settings.content_rate})
        return [Update(self.objective, optimiser)]

    def objective(self, batch: Batch) -> Losses:
        settings, (whether, which) = self.settings, (uniform(batch.indices, 2) + 1) / 2
        place = (which * settings.kin.count).long().clamp(max=settings.kin.count - 1)
        lender = torch.where(whether < settings.own, batch.indices, self.kin[batch.indices, place])
        content = self.content_table(batch.indices)
        output = self.generator(self.perturbed(Codes(content, self._style(lender))))
        bottleneck = settings.content_penalty * squared_norm(content)
        return self.reconstruction(output, batch.images) | {"bottleneck": bottleneck}
