"""OverLORD: Gabbay and Hoshen, "Learning Disentangled Representations for Image Translation"."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import model_validator
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.data.splits import classes_are_fine
from unbraid.losses.bottlenecks import noisy, squared_norm
from unbraid.methods import presets
from unbraid.methods.adversary import AdversarialSettings
from unbraid.methods.anchors import Anchors, AnchorSettings
from unbraid.methods.base import register
from unbraid.methods.latent import CodesSettings, StyledByRest, SynthesisSettings
from unbraid.methods.lord import ClassSettings, ClassSupervised
from unbraid.methods.stage import ONE_STEP, Batch, Losses, Stage, StageSettings, Update, batches_of
from unbraid.methods.symmetry import Symmetric, mirrored
from unbraid.nn.augment import Transform
from unbraid.nn.encoders import Encoder, EncoderSettings
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.pretrained import RESNET18
from unbraid.nn.ridge_encoder import RidgeEncoder
from unbraid.settings import Weight, Width

_MOST_SOLVED = 16384


class OverlordSettings(ClassSettings):
    style: Literal["auto", "deep", "shallow", "none"] = "auto"
    """The style encoder. `auto` is shallow where classes are many, like people."""
    content_size: Width = 16
    """Dimensions of the content code."""
    label_size: Width = 64
    """Dimensions of a class's code."""
    style_size: Width = 32
    """Dimensions of the style code."""
    style_noise: Weight = 0.3
    """Deviation of the noise on the style code."""
    style_penalty: Weight = 1e-4
    """Weight of the style code's squared norm."""
    mirror: bool = True
    """Train on mirrored images too. The first half of their content code has the other sign."""
    anchors: AnchorSettings = AnchorSettings(odd=2, even=1)
    style_rate: Weight = 5e-4
    """The style encoder's learning rate."""
    transform: Transform = Transform(flip=True, crop=0.6)
    refit_style: bool = False
    """Fit a new style encoder and train it in synthesis, instead of freezing the first."""
    amortised: bool = False
    """Take content from an encoder from the start (Figure 14's ablation)."""
    pretrained_label_encoder: bool | Literal["auto"] = "auto"
    """Read the class from frozen ImageNet features. `auto` does where classes are few."""
    pretrained_content_encoder: bool | Literal["auto"] = "auto"
    """Read content, and with it the class, from those features. Anchors need it. `auto` does
    unless `pretrained_label_encoder` is set to false."""
    generator: GeneratorSettings = GeneratorSettings(widths=(128, 128, 64, 32), content_input=True)
    encoder: EncoderSettings = EncoderSettings(widths=(16, 32, 64, 96))
    codes: CodesSettings = CodesSettings(batch_size=16, visits=10, encoders_every=64)
    encoders: StageSettings = StageSettings(share=0.3)
    synthesis: SynthesisSettings = SynthesisSettings(
        share=2,
        batch_size=16,
        rate=1e-3,
        momentum=0,
        final_share=0.2,
        average=0.99,
        code_weight=1,
    )
    adversarial: AdversarialSettings = AdversarialSettings(weight=0.12)

    @model_validator(mode="after")
    def _anchors_fit(self) -> "OverlordSettings":
        if self.anchored and max(self.anchors.odd, self.anchors.even) > self.content_size // 2:
            raise ValueError("anchors.odd and anchors.even can be at most half of content_size")
        return self

    @property
    def anchored(self) -> bool:
        wanted = self.anchors.odd + self.anchors.even > 0
        return wanted and bool(self.pretrained_content_encoder) and not self.amortised

    def shares(self) -> dict[str, float]:
        solved = self.pretrained_content_encoder and not self.refit_style
        return super().shares() | ({"encoders": ONE_STEP} if solved else {})

    def for_labels(self, labels: NDArray[np.int64] | None) -> "OverlordSettings":
        fine = classes_are_fine(labels)
        chosen = {
            "style": "shallow" if fine else "deep",
            "pretrained_label_encoder": not fine,
            "pretrained_content_encoder": self.pretrained_label_encoder is not False,
        }
        left_open = {name: chosen[name] for name in chosen if getattr(self, name) == "auto"}
        return self.model_copy(update=left_open)

    def pretrained(self) -> list[str]:
        encoder = self.pretrained_label_encoder or self.pretrained_content_encoder
        return super().pretrained() + ([RESNET18] if encoder else [])


@register
class Overlord(ClassSupervised[OverlordSettings]):
    name = "overlord"
    settings_type = OverlordSettings
    paper_epochs = 300
    paper_size = 256
    presets = presets.named(presets.OVERLORD_TINY, presets.OVERLORD_BASE, presets.OVERLORD_PAPER)

    def __init__(self, settings: OverlordSettings, size: int) -> None:
        super().__init__(settings, size)
        sizes = {"content": settings.content_size, "label": settings.label_size}
        appearance = settings.label_size
        self.style_encoder = None
        if settings.style != "none":
            appearance += settings.style_size
            kind = "shallow" if settings.style == "shallow" else settings.encoder.kind
            self.style_encoder = self._encoder(kind, style=settings.style_size)
            if settings.refit_style:
                sizes["style"] = settings.style_size
        network = settings.generator.build(size, settings.content_size, appearance)
        self.generator = (Symmetric if settings.mirror else StyledByRest)(network)
        pretrained: list[nn.Module] = []
        if settings.pretrained_content_encoder:
            described = {name: sizes.pop(name) for name in ("content", "label")}
            pretrained = [RidgeEncoder(settings.encoder.view_size, described)]
        label_size = sizes.pop("label", 0) if settings.pretrained_label_encoder else 0
        self.encoders = self.build_encoders(sizes) if sizes else nn.ModuleList()
        self.own_encoders = len(self.encoders)
        if label_size:
            pretrained = [self._encoder("imagenet", label=label_size)]
        self.encoders.extend(pretrained)

    def _encoder(self, kind: str, **sizes: int) -> Encoder:
        return Encoder(self.settings.encoder.model_copy(update={"kind": kind}), self.size, sizes)

    def synthesis_encoders(self) -> nn.ModuleList:
        # A pretrained one is dear to run, and gives nearly the learned codes anyway.
        return self.encoders[: self.own_encoders]

    def encode(self, images: Tensor) -> Codes:
        codes = super().encode(images)
        if codes.style is None and self.style_encoder is not None:
            return codes.replace(**self.style_encoder(images))
        return codes

    def prepare(self, data: ImageSet) -> None:
        settings = self.settings
        if settings.amortised:
            self.content_encoder = self._encoder(
                settings.encoder.kind, content=settings.content_size
            )
        super().prepare(data)
        self.anchors = None
        if settings.anchored:
            self.anchors = Anchors(settings.anchors, len(data), settings.content_size)

    def adopt(self, codes: Codes) -> None:
        super().adopt(codes)
        if self.anchors is not None:
            self.anchors.keep(slice(None), codes.content)
            self.content_table.codes -= self.anchors.codes

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        settings, described = self.settings, self.encoders[-1]
        stages = [replace(stage, mirror=settings.mirror) for stage in super().stages(steps, warm)]
        if not isinstance(described, RidgeEncoder):
            return stages
        if self.anchors is not None:
            precompute = self.anchors.extend if warm else self.anchors.find
            stages[0] = replace(stages[0], precompute=partial(precompute, described, self.data))
        # It is solved for at once, so the stage's steps only measure it.
        rates = {self.synthesis_encoders(): settings.encoders.rate, described: 0.0}
        update = Update(self.imitate, settings.encoders.optimiser(rates))
        stages[1] = replace(stages[1], updates=[update], precompute=partial(self._solve, described))
        return stages

    @torch.no_grad()
    def _solve(self, encoder: RidgeEncoder, rows: NDArray[np.int64]) -> None:
        rows = np.random.default_rng(0).permutation(rows)[:_MOST_SOLVED]
        descriptions, codes = [], []
        for flipped in sorted({False, self.settings.mirror}):
            for batch in batches_of(self.data, rows, self.label_table.codes.device, flipped):
                descriptions.append(encoder.describe(batch.images).cpu())
                codes.append(self.learned_codes(batch).map(Tensor.cpu))
        encoder.fit(torch.cat(descriptions), Codes.concatenate(codes).present())
        encoder.nearest.fit(self.label_table.codes)

    def content_prior(self, batch: Batch) -> Tensor | float:
        if self.anchors is None:
            return 0.0
        return mirrored(self.anchors.codes[batch.indices], batch.mirrored)

    def perturbed(self, codes: Codes) -> Codes:
        codes = super().perturbed(codes)
        if codes.style is None:
            return codes
        return codes.replace(style=noisy(codes.style, self.settings.style_noise))

    def learned_codes(self, batch: Batch, transformed: bool = False) -> Codes:
        codes = super().learned_codes(batch)
        content = mirrored(codes.content, batch.mirrored) + self.content_prior(batch)
        codes = codes.replace(content=content)
        if self.settings.amortised:
            codes = codes.replace(**self.content_encoder(batch.images))
        if self.style_encoder is not None:
            view = self.settings.transform(batch.images) if transformed else batch.images
            codes = codes.replace(**self.style_encoder(view))  # Eq. 4
        return codes

    def code_updates(self, warm: bool) -> list[Update]:
        settings = self.settings
        rates = {self.generator: settings.codes.rate, self.label_table: settings.label_rate}
        if settings.amortised:
            rates[self.content_encoder] = settings.style_rate
        else:
            rates[self.content_table] = settings.content_rate
        if self.style_encoder is not None:
            rates[self.style_encoder] = settings.style_rate

        def loss(batch: Batch) -> Losses:
            codes = self.learned_codes(batch, transformed=True)
            losses = self.reconstruct(codes, batch.images, self.content_prior(batch))
            if codes.style is not None and settings.style_penalty:
                losses["style"] = settings.style_penalty * squared_norm(codes.style)
            return losses

        return [Update(loss, settings.codes.optimiser(rates))]
