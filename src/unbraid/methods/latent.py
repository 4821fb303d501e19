"""The plan that Kin, DisMo, LORD and OverLORD share.

`codes` fits a generator and free codes to the training images. `encoders` teaches encoders those
codes. `synthesis` trains encoders and generator together, with a discriminator if there is one.
"""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.reconstruction import ReconstructionLoss, ReconstructionSettings
from unbraid.methods.adversary import AdversarialSettings, Adversary
from unbraid.methods.base import Method, MethodSettings
from unbraid.methods.sampling import affordable_images, balanced
from unbraid.methods.stage import (
    Batch,
    Losses,
    Optimiser,
    Stage,
    StageSettings,
    Update,
    moving_average,
)
from unbraid.nn.encoders import Encoder, EncoderSettings
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.rows import exchanged, shared
from unbraid.settings import Weight, Width


class CodesSettings(StageSettings):
    share: float = Field(default=1.0, gt=0)
    """The stage's relative number of steps."""
    rate: Weight = 3e-3
    """The generator's learning rate."""
    visits: int = Field(default=30, ge=1)
    """Under a short budget, fit only as many images as can each be seen this often."""
    encoders_every: int = Field(default=16, ge=1)
    """The encoders follow the codes on one step in this many, so an unfinished run can be used."""


class SynthesisSettings(StageSettings):
    code_weight: Weight = 10.0
    """Weight of the encoders' distance from the learned codes."""
    encoder_rate: Weight = 3e-4
    """The encoders' learning rate."""
    average: float = Field(default=0.0, ge=0, lt=1)
    """Decay of the moving average of the generator that the model keeps. 0 keeps the last."""


class LatentSettings(MethodSettings):
    content_size: Width = 32
    """Dimensions of the content code."""
    generator: GeneratorSettings = GeneratorSettings()
    encoder: EncoderSettings = EncoderSettings()
    one_trunk: bool = True
    """Let the codes' encoders share all layers but the last."""
    loss: ReconstructionSettings = ReconstructionSettings()
    codes: CodesSettings = CodesSettings()
    encoders: StageSettings = StageSettings()
    synthesis: SynthesisSettings = SynthesisSettings()
    adversarial: AdversarialSettings = AdversarialSettings()

    def shares(self) -> dict[str, float]:
        return {name: getattr(self, name).share for name in ("codes", "encoders", "synthesis")}

    def pretrained(self) -> list[str]:
        return self.loss.pretrained() + self.adversarial.pretrained() + self.encoder.pretrained()


S = TypeVar("S", bound=LatentSettings)


class LatentMethod(Method[S]):
    """A subclass sets `generator`, whose input is `Codes`, and `encoders`."""

    generator: nn.Module
    encoders: nn.ModuleList
    code_distance: ClassVar = staticmethod(F.mse_loss)

    @abstractmethod
    def code_updates(self, warm: bool) -> list[Update]:
        """The updates of latent optimisation."""

    @abstractmethod
    def learned_codes(self, batch: Batch) -> Codes:
        """What latent optimisation has found for these images."""

    def build_encoders(self, sizes: Mapping[str, int]) -> nn.ModuleList:
        groups = [sizes] if self.settings.one_trunk else [{name: sizes[name]} for name in sizes]
        return nn.ModuleList(Encoder(self.settings.encoder, self.size, group) for group in groups)

    def encode(self, images: Tensor) -> Codes:
        return Codes(**_run(self.encoders, images))

    def decode(self, codes: Codes) -> Tensor:
        return self.generator(codes)

    def synthesis_encoders(self) -> nn.ModuleList:
        """The encoders that synthesis runs and trains. Learned codes stand in for the others."""
        return self.encoders

    def perturbed(self, codes: Codes) -> Codes:
        """Learned codes with the noise that the generator was trained under."""
        return codes

    def prepare(self, data: ImageSet) -> None:
        settings = self.settings
        super().prepare(data)
        self.reconstruction = ReconstructionLoss(settings.loss)
        self.adversary = None
        if settings.adversarial.weight and settings.synthesis.share:
            sizes = {"content": settings.content_size, "label": getattr(settings, "label_size", 0)}
            self.adversary = Adversary(settings.adversarial, data, sizes)
        # Synthesis moves this copy, and `generator` follows it as a moving average.
        self.live_generator = copy.deepcopy(self.generator) if settings.synthesis.share else None

    def epoch(self, steps: Mapping[str, int]) -> NDArray[np.int64]:
        codes = self.settings.codes
        limit = max(steps["codes"] * codes.batch_size // codes.visits, codes.batch_size)
        images = affordable_images(len(self.data), self.labels, limit)
        return images if self.labels is None else balanced(images, self.labels)

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        codes, encoders = self.settings.codes, self.settings.encoders
        epoch = self.epoch(steps)
        follow = Optimiser({self.encoders: encoders.rate / 2}, (encoders.momentum, 0.999))
        updates = [*self.code_updates(warm), Update(self.imitate, follow, codes.encoders_every)]
        fit = Update(self.imitate, encoders.optimiser({self.encoders: encoders.rate}))
        return [
            Stage("codes", epoch, codes.batch_size, updates, codes=self.learned_codes),
            Stage("encoders", epoch, encoders.batch_size, [fit]),
            *self._synthesis(epoch),
        ]

    def examples(self, batch: Batch) -> tuple[Tensor, Codes]:
        """Images for the encoders to learn from, and the codes that they should give."""
        return batch.images, self.learned_codes(batch)

    def imitate(self, batch: Batch) -> Losses:
        """DisMo's Eq. 8, and the second half of OverLORD's Eq. 6."""
        with torch.no_grad():
            images, targets = self.examples(batch)
        return {"encoders": self._distance(_run(self.encoders, images), targets)}

    def _distance(self, encoded: Mapping[str, Tensor], targets: Codes) -> Tensor:
        wanted = targets.present()
        return torch.stack([self.code_distance(encoded[n], wanted[n]) for n in encoded]).sum()

    def _synthesis(self, epoch: NDArray[np.int64]) -> list[Stage]:
        settings, live, adversary = self.settings.synthesis, self.live_generator, self.adversary
        if live is None:
            return []
        encoders = self.synthesis_encoders()
        judges = adversary.settings.judges if adversary else None

        def loss(batch: Batch) -> Losses:
            with torch.no_grad():
                targets = self.learned_codes(batch)
            encoded = _run(encoders, batch.images)
            codes, content = self.perturbed(targets).replace(**encoded), targets.content
            if judges == "both":  # Even rows are reconstructions, and odd ones translations.
                codes, content = codes.replace(content=shared(codes.content)), shared(content)
            output, paired = live(codes), slice(None, None, 2 if judges == "both" else 1)
            losses = self.reconstruction(output[paired], batch.images[paired])
            if encoded:
                losses["encoders"] = settings.code_weight * self._distance(encoded, targets)
            if judges == "translations":
                codes, content = codes.replace(content=exchanged(codes.content)), exchanged(content)
                output = live(codes.map(Tensor.detach))
            if adversary is not None:
                # Clamped as users see it, or white backdrops are pushed to grey.
                losses |= adversary.fool(output.clamp(0, 1), content, targets, batch)
            return losses

        start, follow = moving_average(self.generator, live, settings.average)
        optimiser = settings.optimiser({live: settings.rate, encoders: settings.encoder_rate})
        updates = [Update(loss, optimiser), *(adversary.updates() if adversary else [])]
        return [
            Stage(
                "synthesis", epoch, settings.batch_size, updates, on_start=start, after_step=follow
            )
        ]


def _run(encoders: nn.ModuleList, images: Tensor) -> dict[str, Tensor]:
    return {name: code for encoder in encoders for name, code in encoder(images).items()}


class StyledByRest(nn.Module):
    """A generator of `Codes`, styled by all codes but content."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, codes: Codes) -> Tensor:
        return self.network(codes.content, codes.appearance())
