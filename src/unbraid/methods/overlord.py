"""OverLORD: Gabbay and Hoshen, "Learning Disentangled Representations for Image Translation"."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.data.splits import classes_are_fine
from unbraid.methods import presets
from unbraid.methods.adversary import AdversarialSettings
from unbraid.methods.latent import CodesSettings, StageSettings, StyledByRest, SynthesisSettings
from unbraid.methods.lord import ClassSupervised, LordSettings
from unbraid.methods.stage import Batch, Losses, Update
from unbraid.nn.augment import Transform
from unbraid.nn.encoders import Encoder
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.pretrained import RESNET18
from unbraid.settings import Weight, Width


class OverlordSettings(LordSettings):
    style: Literal["auto", "deep", "shallow", "none"] = "auto"
    """The style encoder. `auto` is shallow where classes are many, like people."""
    style_size: Width = 64
    """Dimensions of the style code."""
    style_rate: Weight = 5e-4
    """The style encoder's learning rate."""
    transform: Transform = Transform(flip=True, crop=0.6)
    refit_style: bool = False
    """Fit a new style encoder and train it in synthesis, instead of freezing the first."""
    amortised: bool = False
    """Take content from an encoder from the start (Figure 14's ablation)."""
    pretrained_label_encoder: bool | Literal["auto"] = "auto"
    """Read the class from frozen ImageNet features. `auto` does where classes are few."""
    generator: GeneratorSettings = GeneratorSettings(
        kind="stylegan2", widths=(128, 128, 64, 32), content_input=True
    )
    codes: CodesSettings = CodesSettings(batch_size=16, rate=2e-2)
    encoders: StageSettings = StageSettings(share=0.1, rate=1e-3)
    synthesis: SynthesisSettings = SynthesisSettings(
        share=0.3, batch_size=16, rate=5e-3, momentum=0, final_share=1, average=0.99, code_weight=1
    )
    adversarial: AdversarialSettings = AdversarialSettings(weight=0.05)

    def for_labels(self, labels: NDArray[np.int64] | None) -> "OverlordSettings":
        fine = classes_are_fine(labels)
        chosen = {"style": "shallow" if fine else "deep", "pretrained_label_encoder": not fine}
        left_open = {name: chosen[name] for name in chosen if getattr(self, name) == "auto"}
        return self.model_copy(update=left_open)

    def pretrained(self) -> list[str]:
        return super().pretrained() + ([RESNET18] if self.pretrained_label_encoder else [])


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
        self.generator = StyledByRest(network)
        label_size = sizes.pop("label") if settings.pretrained_label_encoder else None
        self.encoders = self.build_encoders(sizes)
        if label_size:
            self.encoders.append(self._encoder("imagenet", label=label_size))

    def _encoder(self, kind: str, **sizes: int) -> Encoder:
        return Encoder(self.settings.encoder.model_copy(update={"kind": kind}), self.size, sizes)

    def synthesis_encoders(self) -> nn.ModuleList:
        # The pretrained one is dear to run, and gives nearly the class's own code anyway.
        return self.encoders[:-1] if self.settings.pretrained_label_encoder else self.encoders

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

    def learned_codes(self, batch: Batch, transformed: bool = False) -> Codes:
        codes = super().learned_codes(batch)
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
            return self.reconstruct(self.learned_codes(batch, transformed=True), batch.images)

        return [Update(loss, settings.codes.optimiser(rates))]
