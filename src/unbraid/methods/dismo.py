"""C-S DisMo: Ren, Yang, Wang and Zeng, "Rethinking Content and Style", 2021. No labels."""

from collections.abc import Mapping
from functools import partial
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.adversarial import discriminator_loss, generator_loss
from unbraid.losses.bottlenecks import Capacity, noisy
from unbraid.losses.instance import InstanceDiscrimination
from unbraid.losses.priors import Prior, negative_log_likelihood, project
from unbraid.losses.reconstruction import ReconstructionSettings
from unbraid.methods.base import register
from unbraid.methods.first_codes import first_codes
from unbraid.methods.kinship.anatomy import Observer
from unbraid.methods.kinship.descriptors import describe
from unbraid.methods.latent import CodesSettings, LatentMethod, LatentSettings, code_distance
from unbraid.methods.presets import (
    BASE,
    LORD_NETWORKS,
    NARROW_ENCODER,
    NARROW_GENERATOR,
    PAPER,
    ROW_RATE,
    TINY,
    layered,
)
from unbraid.methods.stage import Batch, Losses, Optimiser, Stage, StageSettings, Update, batches_of
from unbraid.nn.encoders import EncoderSettings, build_encoders
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.layers import critic
from unbraid.nn.pretrained import DINOV2
from unbraid.nn.rows import exchanged, normal_like, some
from unbraid.nn.tables import CodeTable
from unbraid.settings import Weight, Width, when
from unbraid.sizes import Size

_AT_ONCE = 1e-3  # Codes that start from a description have their full size from the first step.


class InstanceSettings(StageSettings):
    """The loss of Eq. 5, and the stage that pretrains its ResNet-18."""

    weight: Weight = 0.0
    """Weight of the loss. 0 also leaves out the pretraining."""
    width: int = Field(default=16, ge=1, le=256)
    """Channels of the ResNet's first layer; 64 is the standard."""
    pairs: float = Field(default=0.25, gt=0, le=1)
    """The share of each batch that is also drawn with swapped content."""

    def unused(self) -> dict[str, str]:
        if not self.weight:
            return dict.fromkeys(self.all_but("weight"), "instance.weight is 0")
        return when(not self.share, "instance.share is 0", *StageSettings().all_but("share"))


class DismoSettings(LatentSettings):
    content_size: Width = 128
    """Dimensions of the content code."""
    style_size: Width = 48
    """Dimensions of the style code."""
    module: Literal["multiple", "single", "concatenate"] = "multiple"
    """Where style scales and shifts content: at every layer, once before them, or nowhere."""
    prior: Prior = "instance_norm"
    """The constraint on content codes."""
    prior_weight: Weight = 0.01
    """Weight of the likelihood or discriminator prior."""
    start: Literal["auto", "features", "outlines", "random"] = "auto"
    """What the codes start from. `features` needs DINOv2, and `auto` is that or `outlines`."""
    content_noise: Weight = 2.0
    """Deviation of the noise on the content code, after its prior."""
    style_noise: Weight = 0.3
    """Deviation of the noise on the style code."""
    content_capacity: Capacity = Capacity(weight=0.01, length=_AT_ONCE)
    style_capacity: Capacity = Capacity(weight=0.3, length=_AT_ONCE, ceiling=True)
    content_rate: Weight = 0.3
    """Learning rate of the content codes."""
    style_rate: Weight = 0.1
    """Learning rate of the style codes."""
    instance: InstanceSettings = InstanceSettings(share=0.1, batch_size=64)
    generator: GeneratorSettings = GeneratorSettings(
        widths=NARROW_GENERATOR.widths, hidden=NARROW_GENERATOR.hidden, content_input=True
    )
    encoder: EncoderSettings = NARROW_ENCODER
    loss: ReconstructionSettings = ReconstructionSettings(
        backbone="auto", perceptual=0.05, depth=3, share=0.125
    )
    codes: CodesSettings = CodesSettings(visits=16, muon=4)
    encoders: StageSettings = StageSettings(share=0.3, muon=4)

    def for_features(self, at_hand: bool) -> Self:
        start = self.start if self.start != "auto" else "features" if at_hand else "outlines"
        return super().for_features(at_hand).model_copy(update={"start": start})

    def pretrained(self) -> list[str]:
        return super().pretrained() + ([DINOV2] if self.start == "features" else [])

    def code_sizes(self) -> dict[str, int]:
        return {"content": self.content_size, "style": self.style_size}

    def shares(self) -> dict[str, float]:
        return {"instance": self.instance.share if self.instance.weight else 0} | super().shares()

    def bottlenecks(self) -> dict[str, tuple[float, float]]:
        return {"content": (self.content_noise, 0), "style": (self.style_noise, 0)}

    def allows_zero_content(self) -> bool:
        return self.prior not in ("instance_norm", "l2")

    def unused(self) -> dict[str, str]:
        weighted = self.prior in ("likelihood", "discriminator")
        return (
            super().unused()
            | {"generator.content_input": "DisMo's content is always the generator's input"}
            | when(not weighted, f"the prior {self.prior} is no loss", "prior_weight")
        )


_TINY = DismoSettings(
    content_noise=0.5, style_size=16, instance=InstanceSettings(weight=1e-3, width=4, batch_size=8)
)
_BASE = DismoSettings(
    style_size=64,
    loss=ReconstructionSettings(share=1),
    instance=InstanceSettings(weight=1e-3, width=32),
)
_PAPER = DismoSettings(
    style_size=256,
    start="random",
    content_noise=0,
    style_noise=0,
    style_rate=3e-3 * ROW_RATE,
    content_capacity=Capacity(length=0.05),
    style_capacity=Capacity(maximum=0.02, start=0.15, length=0.5, ceiling=False),
    loss=ReconstructionSettings(share=1),
    instance=InstanceSettings(weight=3e-3, width=64, share=0.2, batch_size=128, pairs=1),
    codes=CodesSettings(visits=100),
    encoders=StageSettings(share=1),
)


class DismoGenerator(nn.Module):
    """Eq. 2, z_i = f_sigma(s_i) c_i + f_mu(s_i): once before G, or as AdaIN at its every layer."""

    def __init__(self, settings: DismoSettings, size: Size) -> None:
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
            content = (1 + scale) * content + shift
        if self.module == "concatenate":
            content = torch.cat([content, style], dim=1)
        return self.network(content, style if self.module == "multiple" else None)


@register
class Dismo(LatentMethod[DismoSettings]):
    name = "dismo"
    settings_type = DismoSettings
    paper_epochs = 440
    presets = layered(tiny=[TINY, _TINY], base=[BASE, _BASE], paper=[PAPER, LORD_NETWORKS, _PAPER])

    def __init__(self, settings: DismoSettings, size: Size) -> None:
        super().__init__(settings, size)
        self.generator = DismoGenerator(settings, size)
        sizes = settings.code_sizes()
        self.encoders = build_encoders(settings.encoder, size, sizes, settings.one_trunk)

    def prepare(self, data: ImageSet) -> None:
        super().prepare(data)
        settings = self.settings
        self.content_table = CodeTable(len(data), settings.content_size)
        self.style_table = CodeTable(len(data), settings.style_size)
        self.observer = Observer() if settings.start == "features" else None
        if settings.prior == "discriminator":
            self.critic = critic(settings.content_size)
        if settings.instance.weight:
            self.instances = InstanceDiscrimination(len(data), settings.instance.width)

    def adopt(self, codes: Codes) -> None:
        self.content_table.codes.copy_(codes.content)
        self.style_table.codes.copy_(codes.appearance())

    def _start(self, rows: NDArray[np.int64]) -> None:
        settings, device = self.settings, self.content_table.codes.device
        rows = self.shuffled(rows)
        descriptors = describe(batches_of(self.data, rows, device), self.observer)
        first = first_codes(descriptors, settings.content_size, settings.style_size)
        self.content_table.codes[rows] = first.content.to(device)
        self.style_table.codes[rows] = first.appearance().to(device)

    def projected(self, codes: Codes) -> Codes:
        return codes.replace(content=project(codes.content, self.settings.prior))

    def learned_codes(self, batch: Batch) -> Codes:
        rows = batch.indices
        return self.projected(Codes(self.content_table(rows), style=self.style_table(rows)))

    def latent_loss(self, batch: Batch, warm: bool) -> Losses:
        """Eq. 7: w_CS L_CS + w_IB L_IB + w_ID L_ID."""
        settings = self.settings
        raw_content, style = self.content_table(batch.indices), self.style_table(batch.indices)
        content = project(raw_content, settings.prior)
        codes = Codes(noisy(content, settings.content_noise), noisy(style, settings.style_noise))
        output = self.generator(codes)
        # Eq. 3, to which Eq. 1 comes down: L_CS = |I_i - G(z_i)| - log Psi(c_i).
        losses = self.reconstruction(output, batch.images)
        if settings.prior == "discriminator":
            losses["prior"] = settings.prior_weight * generator_loss(self.critic(content))
        elif settings.prior == "likelihood":  # Eq. 4
            losses["prior"] = settings.prior_weight * negative_log_likelihood(content)

        # Eq. 5: L_ID = the sum over layers l of |Phi_l(G(s_i, c_j)) - Phi_l(G(s_i, c_i))|.
        if settings.instance.weight:
            chosen = partial(some, share=settings.instance.pairs)
            swapped = self.generator(codes.replace(content=exchanged(codes.content)).map(chosen))
            losses["instance"] = settings.instance.weight * self.instances(swapped, chosen(output))

        # Eq. 6: L_IB = gamma_s |s^2 - C_s| + gamma_c |c^2 - C_c|, while the capacities rise.
        progress = torch.ones_like(batch.progress) if warm else batch.progress
        losses["content_capacity"] = settings.content_capacity.loss(raw_content, progress)
        losses["style_capacity"] = settings.style_capacity.loss(style, progress)
        return losses

    def critic_loss(self, batch: Batch) -> Losses:
        """The discrimination-based prior tells content codes from samples of Psi."""
        content = self.content_table.codes[batch.indices]
        real, fake = self.critic(normal_like(content)), self.critic(content)
        return {"critic": discriminator_loss(real, fake)}

    def instance_loss(self, batch: Batch) -> Losses:
        """Pretrains the Phi of Eq. 5."""
        return {"instance": self.instances.pretraining_loss(batch.images, batch.indices)}

    def inference_loss(self, batch: Batch) -> Losses:
        """Eq. 8: |E_s(I_i) - s_i| + |E_c(I_i) - c_i|."""
        with torch.no_grad():
            learned = self.learned_codes(batch)
        return {"encoders": code_distance(self.encoders(batch.images), learned, F.l1_loss)}

    def synthesis_loss(self, batch: Batch) -> Losses:
        """Not in the paper, and in no preset: OverLORD's second stage, with Eq. 8's distance."""
        step = self.synthesise(batch, self.encoders)
        losses = self.reconstruction(step.reconstructions, step.originals)
        distance = code_distance(step.encoded, step.learned, F.l1_loss)
        losses["encoders"] = self.settings.synthesis.code_weight * distance
        return losses | step.adversarial

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        settings, instance, epoch = self.settings, self.settings.instance, self.epoch(steps)
        pretraining = []
        if instance.weight:
            update = Update(self.instance_loss, instance.optimiser({self.instances: instance.rate}))
            # Batch normalisation and the bank of features need the whole batch.
            pretraining = [Stage("instance", epoch, instance.batch_size, [update], divisible=False)]
        rates = {
            self.generator: settings.codes.rate,
            self.content_table: settings.content_rate,
            self.style_table: settings.style_rate,
        }
        updates = [Update(partial(self.latent_loss, warm=warm), settings.codes.optimiser(rates))]
        if settings.prior == "discriminator":
            updates.append(Update(self.critic_loss, Optimiser({self.critic: 2e-4})))
        surveys = settings.start != "random" and not warm
        return [
            *pretraining,
            self.codes_stage(epoch, updates, self.inference_loss, self._start if surveys else None),
            self.encoders_stage(epoch, self.inference_loss),
            self.synthesis_stage(epoch, self.synthesis_loss, self.encoders),
            *self.detail_stages(steps),
        ]
