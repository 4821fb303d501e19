"""C-S DisMo: Ren, Yang, Wang and Zeng, "Rethinking Content and Style", 2021. No labels."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.adversarial import discriminator_loss, generator_loss
from unbraid.losses.bottlenecks import Capacity, noisy
from unbraid.losses.instance import InstanceDiscrimination
from unbraid.losses.priors import Prior, negative_log_likelihood, project
from unbraid.methods import presets
from unbraid.methods.base import register
from unbraid.methods.latent import CodesSettings, LatentMethod, LatentSettings
from unbraid.methods.stage import Batch, Losses, Optimiser, Stage, StageSettings, Update
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.layers import critic
from unbraid.nn.rows import exchanged, normal_like, some
from unbraid.nn.tables import CodeTable
from unbraid.settings import Weight, Width


class InstanceSettings(StageSettings):
    """The loss of Eq. 5, and the stage that pretrains its ResNet-18."""

    weight: Weight = 0.0
    """Weight of the loss. 0 also leaves out the pretraining."""
    width: int = Field(default=16, ge=1, le=256)
    """Channels of the ResNet's first layer; 64 is the standard."""
    pairs: float = Field(default=0.25, gt=0, le=1)
    """The share of each batch that is also drawn with swapped content."""


class DismoSettings(LatentSettings):
    content_size: Width = 128
    """Dimensions of the content code."""
    style_size: Width = 32
    """Dimensions of the style code."""
    module: Literal["multiple", "single", "concatenate"] = "multiple"
    """Where style scales and shifts content: at every layer, once before them, or nowhere."""
    prior: Prior = "instance_norm"
    """The constraint on content codes."""
    prior_weight: Weight = 0.01
    """Weight of the likelihood or discriminator prior."""
    content_noise: Weight = 2.7
    """Deviation of the noise on the content code, after its prior."""
    style_noise: Weight = 0.3
    """Deviation of the noise on the style code."""
    content_capacity: Capacity = Capacity(weight=0.01, length=0.05)
    style_capacity: Capacity = Capacity(
        weight=0.3, maximum=0.07, start=0.15, length=0.5, ceiling=True
    )
    content_rate: Weight = 0.3
    """Learning rate of the content codes."""
    style_rate: Weight = 0.1
    """Learning rate of the style codes."""
    instance: InstanceSettings = InstanceSettings(share=0.1, batch_size=64)
    generator: GeneratorSettings = GeneratorSettings(widths=(48, 32, 24, 16), hidden=(128,))
    codes: CodesSettings = CodesSettings(visits=100, batch_size=48, rate=4e-3)
    encoders: StageSettings = StageSettings(share=0.2)

    def shares(self) -> dict[str, float]:
        return {"instance": self.instance.share if self.instance.weight else 0} | super().shares()

    def allows_zero_content(self) -> bool:
        return self.prior not in ("instance_norm", "l2")


class DismoGenerator(nn.Module):
    def __init__(self, settings: DismoSettings, size: int) -> None:
        super().__init__()
        content, style = settings.content_size, settings.style_size
        self.module = settings.module
        self.affine = nn.Linear(style, 2 * content) if self.module == "single" else None
        inputs = {
            "multiple": (content, style),
            "single": (content, 0),
            "concatenate": (content + style, 0),
        }
        generator = settings.generator.model_copy(update={"content_input": True})
        self.network = generator.build(size, *inputs[self.module])

    def forward(self, codes: Codes) -> Tensor:
        content, style = codes.content, codes.appearance()
        if self.affine is not None:
            scale, shift = self.affine(style).chunk(2, dim=1)
            content = (1 + scale) * content + shift  # Eq. 2
        if self.module == "concatenate":
            content = torch.cat([content, style], dim=1)
        return self.network(content, style if self.module == "multiple" else None)


@register
class Dismo(LatentMethod[DismoSettings]):
    name = "dismo"
    settings_type = DismoSettings
    paper_epochs = 440
    code_distance = staticmethod(F.l1_loss)  # Eq. 8
    presets = presets.named(presets.DISMO_TINY, presets.DISMO_BASE, presets.DISMO_PAPER)

    def __init__(self, settings: DismoSettings, size: int) -> None:
        super().__init__(settings, size)
        self.generator = DismoGenerator(settings, size)
        sizes = {"content": settings.content_size, "style": settings.style_size}
        self.encoders = self.build_encoders(sizes)

    def prepare(self, data: ImageSet) -> None:
        super().prepare(data)
        settings = self.settings
        self.content_table = CodeTable(len(data), settings.content_size)
        self.style_table = CodeTable(len(data), settings.style_size)
        if settings.prior == "discriminator":
            self.critic = critic(settings.content_size)
        if settings.instance.weight:
            self.instances = InstanceDiscrimination(len(data), settings.instance.width)

    def adopt(self, codes: Codes) -> None:
        self.content_table.codes.copy_(codes.content)
        self.style_table.codes.copy_(codes.appearance())

    def learned_codes(self, batch: Batch) -> Codes:
        content = project(self.content_table(batch.indices), self.settings.prior)
        return Codes(content, style=self.style_table(batch.indices))

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        stages, instance = super().stages(steps, warm), self.settings.instance
        if not instance.weight:
            return stages

        def loss(batch: Batch) -> Losses:
            return {"instance": self.instances.pretraining_loss(batch.images, batch.indices)}

        update = Update(loss, instance.optimiser({self.instances: instance.rate}))
        # Batch normalisation and the bank of features need the whole batch.
        first = Stage("instance", stages[0].epoch, instance.batch_size, [update], divisible=False)
        return [first, *stages]

    def code_updates(self, warm: bool) -> list[Update]:
        settings = self.settings
        rates = {
            self.generator: settings.codes.rate,
            self.content_table: settings.content_rate,
            self.style_table: settings.style_rate,
        }
        updates = [Update(partial(self.objective, warm=warm), settings.codes.optimiser(rates))]
        if settings.prior == "discriminator":
            updates.append(Update(self.judge_content, Optimiser({self.critic: 2e-4})))
        return updates

    def objective(self, batch: Batch, warm: bool) -> Losses:
        """Eq. 7."""
        settings = self.settings
        raw_content, style = self.content_table(batch.indices), self.style_table(batch.indices)
        content = project(raw_content, settings.prior)
        codes = Codes(noisy(content, settings.content_noise), noisy(style, settings.style_noise))
        output = self.generator(codes)
        losses = self.reconstruction(output, batch.images)  # Eq. 3

        if settings.prior == "likelihood":
            losses["prior"] = settings.prior_weight * negative_log_likelihood(content)  # Eq. 4
        elif settings.prior == "discriminator":
            losses["prior"] = settings.prior_weight * generator_loss(self.critic(content))

        if settings.instance.weight:
            chosen = partial(some, share=settings.instance.pairs)
            swapped = self.generator(codes.replace(content=exchanged(codes.content)).map(chosen))
            distance = self.instances(swapped, chosen(output))  # Eq. 5
            losses["instance"] = settings.instance.weight * distance

        progress = torch.ones_like(batch.progress) if warm else batch.progress
        losses["content_capacity"] = settings.content_capacity.loss(raw_content, progress)  # Eq. 6
        losses["style_capacity"] = settings.style_capacity.loss(style, progress)
        return losses

    def judge_content(self, batch: Batch) -> Losses:
        content = self.content_table.codes[batch.indices]
        real, fake = self.critic(normal_like(content)), self.critic(content)
        return {"critic": discriminator_loss(real, fake)}
