"""The stages from which Kin, DisMo, LORD and OverLORD each list their own.

`codes` fits a generator and free codes to the training images. `encoders` teaches encoders those
codes. `synthesis` trains encoders and generator together, with a discriminator if there is one.
`detail` learns to move a photo's own pixels.
"""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, Self, TypeVar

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
from unbraid.methods.detail import DetailSettings, DetailTraining
from unbraid.methods.kinship.anatomy import Emphasis
from unbraid.methods.kinship.search import MOST_PAIRED
from unbraid.methods.kinship.series import Series
from unbraid.methods.sampling import affordable_images, balanced
from unbraid.methods.stage import (
    DETAIL,
    Batch,
    Loss,
    Losses,
    Optimiser,
    Precompute,
    Stage,
    StageSettings,
    Update,
    batches_of,
    moving_average,
)
from unbraid.nn.backbones import RESNET
from unbraid.nn.detail import Detail
from unbraid.nn.encoders import Encoder, Encoders, EncoderSettings
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.linalg import above_floor
from unbraid.nn.pretrained import are_at_hand
from unbraid.nn.rows import exchanged, shared
from unbraid.settings import Weight, Width, when
from unbraid.sizes import Size

_FLOOR, _FLOOR_SAMPLES = 0.8, 1024


class CodesSettings(StageSettings):
    share: float = Field(default=1.0, gt=0)
    """The stage's relative number of steps."""
    rate: Weight = 3e-3
    """The generator's learning rate."""
    visits: int = Field(default=30, ge=1)
    """Under a short budget, fit only as many images as can each be seen this often."""
    series: bool = True
    """Without labels, choose those images in series of like files, where a random sample would
    leave an object few views."""
    encoders_every: int = Field(default=16, ge=1)
    """The encoders follow the codes on one step in this many, so an unfinished run can be used."""


class SynthesisSettings(StageSettings):
    code_weight: Weight = 10.0
    """Weight of the encoders' distance from the learned codes."""
    encoder_rate: Weight = 3e-4
    """The encoders' learning rate."""
    average: float = Field(default=0.0, ge=0, lt=1)
    """Decay of the moving average of the generator that the model keeps. 0 keeps the last."""

    def unused(self) -> dict[str, str]:
        return when(not self.share, "synthesis.share is 0", *self.all_but("share"))


class LatentSettings(MethodSettings):
    content_size: Width = 32
    """Dimensions of the content code."""
    content_floor: Weight | Literal["auto"] = "auto"
    """At the end, the content encoder loses the directions that vary by less than this share of the
    noise. `auto` is 0.8 where outlines recur, and otherwise 0."""
    generator: GeneratorSettings = GeneratorSettings()
    encoder: EncoderSettings = EncoderSettings()
    one_trunk: bool = True
    """Let the codes' encoders share all layers but the last."""
    loss: ReconstructionSettings = ReconstructionSettings()
    codes: CodesSettings = CodesSettings()
    encoders: StageSettings = StageSettings()
    synthesis: SynthesisSettings = SynthesisSettings()
    adversarial: AdversarialSettings = AdversarialSettings()
    detail: DetailSettings = DetailSettings()

    def code_sizes(self) -> dict[str, int]:
        """The dimensions of each code that the method has."""
        raise NotImplementedError

    def shares(self) -> dict[str, float]:
        return {
            "codes": self.codes.share,
            "encoders": self.encoders.share,
            "synthesis": self.synthesis.share,
        } | ({DETAIL: self.detail.share} if self.detail.share else {})

    def pretrained(self) -> list[str]:
        groups = self.loss, self.adversarial, self.encoder, self.detail
        return [name for group in groups for name in group.pretrained()]

    def for_features(self, at_hand: bool) -> Self:
        detail, loss = self.detail, self.loss
        if detail.parts == "auto":
            detail = detail.model_copy(update={"parts": at_hand})
        if loss.backbone == "auto":
            backbone = "resnet18" if at_hand and are_at_hand([RESNET.weights]) else "none"
            loss = loss.model_copy(update={"backbone": backbone})
        return self.model_copy(update={"detail": detail, "loss": loss})

    def for_outlines(self, recur: bool) -> Self:
        floor = self.content_floor if self.content_floor != "auto" else _FLOOR * recur
        adversarial = self.adversarial.for_outlines(recur)
        return self.model_copy(update={"adversarial": adversarial, "content_floor": floor})

    def unused(self) -> dict[str, str]:
        return (
            when(not self.synthesis.share, "synthesis.share is 0", "adversarial")
            | super().unused()
            | when(
                not self.encoders.share,
                "encoders.share is 0",
                "encoders.batch_size",
                "encoders.final_share",
            )
            | when(
                "label" not in self.code_sizes(),
                "the method has no classes",
                "adversarial.conditional",
            )
            | when("label" in self.code_sizes(), "classes choose the images", "codes.series")
        )


class Synthesis(NamedTuple):
    """What one step of `synthesis` makes of a batch."""

    encoded: dict[str, Tensor]
    learned: Codes
    reconstructions: Tensor
    originals: Tensor
    weights: Tensor | None
    adversarial: Losses
    """Weighted. Empty without a discriminator."""


S = TypeVar("S", bound=LatentSettings)


class LatentMethod(Method[S]):
    """A subclass sets `generator`, whose input is `Codes`, and `encoders`."""

    generator: nn.Module
    encoders: Encoders

    def __init__(self, settings: S, size: Size) -> None:
        super().__init__(settings, size)
        if (detail := settings.detail).share:
            with torch.random.fork_rng(devices=[]):  # The codes start the same with or without.
                self.detail = Detail(detail.pose_size, detail.width, size, detail.mirror)

    @abstractmethod
    def learned_codes(self, batch: Batch) -> Codes:
        """What latent optimisation has found for these images."""

    def encode(self, images: Tensor) -> Codes:
        return Codes(**self.encoders(images))

    def decode(self, codes: Codes) -> Tensor:
        return self.generator(codes)

    def prepare(self, data: ImageSet) -> None:
        super().prepare(data)
        settings = self.settings
        self.reconstruction = ReconstructionLoss(settings.loss)
        self.detail_training = DetailTraining(settings.detail, data, self.needs_labels)
        self.adversary = None
        self.series = Series(data) if settings.codes.series and self.labels is None else None
        self.emphasis: Emphasis | None = None
        if settings.adversarial.weight and settings.synthesis.share:
            self.adversary = Adversary(settings.adversarial, data, settings.code_sizes())
        # Synthesis moves this copy, and `generator` follows it as a moving average.
        self.live_generator = copy.deepcopy(self.generator) if settings.synthesis.share else None

    def weights(self, batch: Batch) -> Tensor | None:
        """Of each pixel in the reconstruction loss, if they differ."""
        return None if self.emphasis is None else self.emphasis(batch)

    def detail_stages(self, steps: Mapping[str, int]) -> list[Stage]:
        if self.detail is None:
            return []
        return [self.detail_training.stage(self.detail, steps[DETAIL])]

    def epoch(self, steps: Mapping[str, int]) -> NDArray[np.int64]:
        """As many images as `codes` has the steps to fit."""
        codes = self.settings.codes
        limit = max(steps["codes"] * codes.batch_size // codes.visits, codes.batch_size)
        if self.series is not None:
            return self.series.affordable(limit)
        images = affordable_images(len(self.data), self.labels, limit)
        return images if self.labels is None else balanced(images, self.labels)

    def shuffled(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """For the search for kin, which learns its measures from the first images."""
        rows = np.random.default_rng(0).permutation(rows)
        if self.series is None or not self.series.thins(MOST_PAIRED):
            return rows
        later = ~np.isin(rows, self.series.affordable(MOST_PAIRED))
        return rows[np.argsort(later, kind="stable")]

    def codes_stage(
        self,
        epoch: NDArray[np.int64],
        updates: list[Update],
        encoder_loss: Loss,
        precompute: Precompute | None = None,
    ) -> Stage:
        codes, encoders = self.settings.codes, self.settings.encoders
        follow = Optimiser({self.encoders: encoders.rate / 2}, (encoders.momentum, 0.999))
        updates = [*updates, Update(encoder_loss, follow, codes.encoders_every)]
        return Stage(
            "codes",
            epoch,
            codes.batch_size,
            updates,
            precompute=precompute,
            codes=self.learned_codes,
        )

    def encoders_stage(self, epoch: NDArray[np.int64], loss: Loss) -> Stage:
        settings = self.settings.encoders
        update = Update(loss, settings.optimiser({self.encoders: settings.rate}))
        on_end = None if self.settings.synthesis.share else self._floor_content
        return Stage("encoders", epoch, settings.batch_size, [update], on_end=on_end)

    def synthesis_stage(self, epoch: NDArray[np.int64], loss: Loss, encoders: Encoders) -> Stage:
        settings, live = self.settings.synthesis, self.live_generator or self.generator
        start, follow = moving_average(self.generator, live, settings.average)
        optimiser = settings.optimiser({live: settings.rate, encoders: settings.encoder_rate})
        updates = [Update(loss, optimiser), *(self.adversary.updates() if self.adversary else [])]
        return Stage(
            "synthesis",
            epoch,
            settings.batch_size,
            updates,
            on_start=start,
            after_step=follow,
            on_end=self._floor_content,
        )

    @torch.no_grad()
    def _floor_content(self) -> None:
        """The generator learned to ignore what the noise drowned. But codes are read without noise,
        and those faint directions give the object away."""
        share, (noise, _) = self.settings.content_floor, self.settings.bottlenecks()["content"]
        if share == "auto" or not share * noise:
            return
        encoders = (one for one in self.encoders.modules() if isinstance(one, Encoder))
        head: Any = next(one.heads["content"] for one in encoders if "content" in one.heads)
        rows = np.random.default_rng(0).permutation(len(self.data))[:_FLOOR_SAMPLES]
        batches = batches_of(self.data, rows, head.weight.device)
        codes = torch.cat([self.encoders(batch.images)["content"].cpu() for batch in batches])
        mean = codes.mean(0)
        keep, mean = (x.to(head.weight) for x in (above_floor(codes - mean, share * noise), mean))
        head.weight.copy_(keep @ head.weight)
        head.bias.copy_(keep @ (head.bias - mean) + mean)

    def encoder_loss(self, batch: Batch) -> Losses:
        """The encoders' mean squared error from the learned codes."""
        with torch.no_grad():
            learned = self.learned_codes(batch)
        return {"encoders": code_distance(self.encoders(batch.images), learned)}

    def synthesise(
        self, batch: Batch, encoders: Encoders, noise: Callable[[Codes], Codes] | None = None
    ) -> Synthesis:
        """Draw a batch from its encoded codes, and show it to the discriminator. A code that
        `encoders` do not give is the learned one, with the `noise` that it was learned under.

        If the batch has companions, the encoders read those, and their content is not drawn.
        """
        generator, adversary = self.live_generator or self.generator, self.adversary
        read = batch.companions[0] if batch.companions else batch
        with torch.no_grad():
            learned = self.learned_codes(batch)
            targets = learned if read is batch else self.learned_codes(read)
        encoded, rest = encoders(read.images), noise(learned) if noise else learned
        codes, weights = rest.replace(**encoded), self.weights(batch)
        if read is not batch:  # The encoder errs by less than the noise.
            codes = codes.replace(content=learned.content.lerp(rest.content, 0.5))
        if adversary is None:
            return Synthesis(encoded, targets, generator(codes), batch.images, weights, {})

        if adversary.settings.judges == "both":  # Even rows reconstruct, and odd ones translate.
            fakes = generator(codes.replace(content=shared(codes.content)))
            content, output, originals = shared(learned.content), fakes[::2], batch.images[::2]
            weights = None if weights is None else weights[::2]
        else:
            fakes = output = generator(codes)
            content, originals = learned.content, batch.images
        if adversary.settings.judges == "translations":
            fakes = generator(codes.replace(content=exchanged(codes.content)).map(Tensor.detach))
            content = exchanged(content)
        # Clamped as users see them, or white backdrops are pushed to grey.
        adversarial = adversary.fool(fakes.clamp(0, 1), content, learned, batch)
        return Synthesis(encoded, targets, output, originals, weights, adversarial)


def code_distance(
    encoded: Mapping[str, Tensor],
    learned: Codes,
    distance: Callable[[Tensor, Tensor], Tensor] = F.mse_loss,
) -> Tensor:
    """Summed over the codes that were encoded."""
    targets = learned.present()
    return torch.stack([distance(encoded[name], targets[name]) for name in encoded]).sum()
