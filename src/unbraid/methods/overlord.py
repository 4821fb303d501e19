"""OverLORD: Gabbay and Hoshen, "Learning Disentangled Representations for Image Translation"."""

from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.data.splits import classes_are_fine
from unbraid.losses.reconstruction import ReconstructionSettings
from unbraid.methods import presets
from unbraid.methods.adversary import AdversarialSettings
from unbraid.methods.latent import CodesSettings, StageSettings, StyledByRest, SynthesisSettings
from unbraid.methods.lord import ClassSupervised, LordSettings
from unbraid.methods.stage import Batch, Losses, Update
from unbraid.nn.augment import Transform
from unbraid.nn.encoders import Encoder, EncoderSettings
from unbraid.nn.generators import GeneratorSettings
from unbraid.settings import Weight, Width


class OverlordSettings(LordSettings):
    style: Literal["auto", "deep", "shallow", "none"] = "auto"
    """The style encoder. `auto` is shallow where classes are single objects or people."""
    style_size: Width = 64
    """Dimensions of the style code."""
    style_rate: Weight = 5e-4
    """The style encoder's learning rate."""
    transform: Transform = Transform(flip=True, crop=0.6)
    refit_style: bool = False
    """Fit a new style encoder and train it in synthesis, instead of freezing the first."""
    amortised: bool = False
    """Take content from an encoder from the start (Figure 14's ablation)."""
    label_encoder: EncoderSettings | None = None
    """X"""
    generator: GeneratorSettings = GeneratorSettings(kind="stylegan2")
    loss: ReconstructionSettings = ReconstructionSettings(
        backbone="resnet18", depth=3, perceptual=0.3
    )
    content_penalty: Weight = 1e-3
    codes: CodesSettings = CodesSettings(batch_size=16, rate=1e-2)
    encoders: StageSettings = StageSettings(share=0.15)
    synthesis: SynthesisSettings = SynthesisSettings(
        share=0.5,
        batch_size=16,
        rate=3e-3,
        momentum=0.0,
        final_share=1,
        average=0.99,
        code_weight=1,
    )
    adversarial: AdversarialSettings = AdversarialSettings(weight=0.1)

    def for_labels(self, labels: NDArray[np.int64] | None) -> "OverlordSettings":
        if self.style != "auto" or labels is None:
            return self
        return self.model_copy(update={"style": "shallow" if classes_are_fine(labels) else "deep"})

    def style_encoder(self, size: int) -> Encoder | None:
        if self.style == "none":
            return None
        shallow = self.encoder.model_copy(update={"kind": "shallow"})
        settings = shallow if self.style == "shallow" else self.encoder
        return Encoder(settings, size, {"style": self.style_size})


class Overlord(ClassSupervised[OverlordSettings]):
    name = "overlord"
    settings_type = OverlordSettings
    paper_epochs = 300
    paper_size = 256
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": presets.TINY
        | {
            "label_size": 16,
            "style_size": 8,
            "adversarial.kind": "stylegan2",
            "adversarial.widths": [16, 8],
            "adversarial.r1_every": 2,
        },
        "small": {},
        "base": presets.BASE,
        "paper": presets.VGG_LOSS,
    }

    def __init__(self, settings: OverlordSettings, size: int) -> None:
        super().__init__(settings, size)
        sizes = {"content": settings.content_size, "label": settings.label_size}
        style_size = 0 if settings.style == "none" else settings.style_size
        if settings.refit_style and style_size:
            sizes["style"] = style_size
        self.generator = StyledByRest(
            settings.generator.build(size, settings.content_size, style_size + settings.label_size)
        )
        if settings.label_encoder is None:
            self.encoders = self.build_encoders(sizes)
        else:
            label = Encoder(settings.label_encoder, size, {"label": sizes.pop("label")})
            self.encoders = self.build_encoders(sizes).append(label)
        self.style_encoder = settings.style_encoder(size)

    def encode(self, images: Tensor) -> Codes:
        codes = super().encode(images)
        if codes.style is None and self.style_encoder is not None:
            return codes.replace(**self.style_encoder(images))
        return codes

    def prepare(self, data: ImageSet) -> None:
        super().prepare(data)
        if self.settings.amortised:
            sizes = {"content": self.settings.content_size}
            self.content_encoder = Encoder(self.settings.encoder, self.size, sizes)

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
