"""OverLORD's settings and presets."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from unbraid.data.splits import classes_are_fine
from unbraid.losses.reconstruction import ReconstructionSettings
from unbraid.methods.adversary import AdversarialSettings
from unbraid.methods.detail import DetailSettings
from unbraid.methods.latent import CodesSettings, LatentSettings, SynthesisSettings
from unbraid.methods.overlord.anchors import AnchorSettings
from unbraid.methods.presets import BASE, PAPER, ROW_RATE, TINY, TINY_ADVERSARY, layered
from unbraid.methods.stage import ONE_STEP, StageSettings
from unbraid.nn.augment import Transform
from unbraid.nn.backbones import RESNET
from unbraid.nn.encoders import EncoderSettings
from unbraid.nn.generators import GeneratorSettings
from unbraid.settings import Weight, Width, when


class OverlordSettings(LatentSettings):
    content_floor: Weight | Literal["auto"] = 0.0
    style: Literal["auto", "deep", "shallow", "none"] = "auto"
    """The style encoder. `auto` is shallow where classes are many, like people."""
    content_size: Width = 16
    """Dimensions of the content code."""
    content_noise: Weight = 1.0
    """Deviation of the noise on the content code."""
    content_penalty: Weight = 2e-4
    """Weight of the content code's squared norm."""
    content_rate: Weight = 0.3
    """Learning rate of the content codes."""
    label_size: Width = 64
    """Dimensions of a class's code."""
    label_rate: Weight | Literal["auto"] = 0.02
    """Learning rate of the class codes. `auto` is the paper's: 0.01, or 0.1 with many classes."""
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
    generator: GeneratorSettings = GeneratorSettings(
        widths=(128, 128, 64, 32), second_convolution=True, content_input=True
    )
    encoder: EncoderSettings = EncoderSettings(widths=(16, 32, 64, 96), view_size=64)
    loss: ReconstructionSettings = ReconstructionSettings(edges=0)
    codes: CodesSettings = CodesSettings(batch_size=16, visits=10, encoders_every=64, muon=4)
    encoders: StageSettings = StageSettings(share=0.3)
    synthesis: SynthesisSettings = SynthesisSettings(
        share=2,
        batch_size=16,
        rate=2e-3,
        momentum=0.5,
        muon=6,
        final_share=0.2,
        average=0.99,
        code_weight=1,
    )
    adversarial: AdversarialSettings = AdversarialSettings(weight=0.5, rate=2e-2)
    detail: DetailSettings = DetailSettings(share=2)

    @model_validator(mode="after")
    def _anchors_fit(self) -> "OverlordSettings":
        if self.anchored and max(self.anchors.odd, self.anchors.even) > self.content_size // 2:
            raise ValueError("anchors.odd and anchors.even can be at most half of content_size")
        return self

    @property
    def anchored(self) -> bool:
        wanted = self.anchors.odd + self.anchors.even > 0
        return wanted and bool(self.pretrained_content_encoder) and not self.amortised

    @property
    def style_kind(self) -> str:
        return "shallow" if self.style == "shallow" else self.encoder.kind

    def code_sizes(self) -> dict[str, int]:
        style = {} if self.style == "none" else {"style": self.style_size}
        return {"content": self.content_size, "label": self.label_size} | style

    def bottlenecks(self) -> dict[str, tuple[float, float]]:
        style = {} if self.style == "none" else {"style": (self.style_noise, self.style_penalty)}
        return {"content": (self.content_noise, self.content_penalty)} | style

    def trained_codes(self) -> dict[str, int]:
        """The sizes of the codes whose encoders are trained after `codes`."""
        trained = {
            "content": not self.pretrained_content_encoder,
            "label": not (self.pretrained_content_encoder or self.pretrained_label_encoder),
            "style": self.refit_style,
        }
        return {name: size for name, size in self.code_sizes().items() if trained[name]}

    def shares(self) -> dict[str, float]:
        solved = self.pretrained_content_encoder and not self.refit_style
        return super().shares() | ({"encoders": ONE_STEP} if solved else {})

    def for_labels(self, labels: NDArray[np.int64] | None) -> "OverlordSettings":
        fine = classes_are_fine(labels)
        chosen = {
            # With few classes, most steps visit every row, and the two Adams agree.
            "label_rate": 0.01 * (ROW_RATE if fine else 1),
            "style": "shallow" if fine else "deep",
            "pretrained_label_encoder": not fine,
            "pretrained_content_encoder": self.pretrained_label_encoder is not False,
        }
        left_open = {name: chosen[name] for name in chosen if getattr(self, name) == "auto"}
        return self.model_copy(update=left_open)

    def pretrained(self) -> list[str]:
        encoder = self.pretrained_label_encoder or self.pretrained_content_encoder
        return super().pretrained() + ([RESNET.weights] if encoder else [])

    def unused(self) -> dict[str, str]:
        trained, ridge = self.trained_codes(), self.pretrained_content_encoder
        solved = "pretrained_content_encoder reads content and class by ridge regression"
        styled = "style_size", "style_noise", "style_penalty", "transform", "refit_style"
        unanchored = self.anchors.odd + self.anchors.even and not self.anchored
        shared = {
            key: why for key, why in super().unused().items() if not key.startswith("encoder.")
        }
        return (
            when(not trained, solved, "encoders", "synthesis.encoder_rate", "synthesis.code_weight")
            | when(ridge and not self.pretrained_label_encoder, solved, "pretrained_label_encoder")
            | when(len(trained) < 2, "pretrained encoders leave no trunk to share", "one_trunk")
            | when(self.style == "none", "style is none", *styled)
            | when(self.style == "none" and not self.amortised, "style is none", "style_rate")
            | when(self.amortised, "content is amortised", "content_rate")
            | when(unanchored, "anchors need pretrained_content_encoder, unamortised", "anchors")
            | when(not self.anchored, "there are no anchors", "anchors.spread")
            | {"content_floor": "OverLORD keeps its whole content code"}
            | shared
            | {f"encoder.{name}": why for name, why in self._unused_of_encoder().items()}
        )

    def _unused_of_encoder(self) -> dict[str, str]:
        """One group of settings serves encoders of several kinds."""
        of_its_kind = self.trained_codes() or self.amortised or self.style == "deep"
        kinds: list[str] = [self.encoder.kind] if of_its_kind else []
        if self.style == "shallow":
            kinds.append("shallow")
        if self.pretrained_label_encoder and not self.pretrained_content_encoder:
            kinds.append("imagenet")
        unused = self.encoder.unused_by(kinds)
        if self.pretrained_content_encoder:
            unused.pop("view_size", None)
        return unused | when(not of_its_kind, "each encoder is shallow or pretrained", "kind")


_CAUTIOUS = OverlordSettings(  # Without what makes `small` quick, which is unmeasured elsewhere.
    generator=GeneratorSettings(second_convolution=False),
    loss=ReconstructionSettings(edges=3),
    synthesis=SynthesisSettings(rate=1e-3, momentum=0, muon=0),
    adversarial=AdversarialSettings(weight=0.12, rate=1e-2),
)
_TINY = OverlordSettings(
    label_size=16,
    style_size=8,
    pretrained_label_encoder=False,
    generator=GeneratorSettings(kind="stylegan2"),
    codes=CodesSettings(rate=2e-2),
    synthesis=SynthesisSettings(share=0.3),
    adversarial=TINY_ADVERSARY,
)
_BASE = OverlordSettings(
    label_size=256,
    encoder=EncoderSettings(view_size=96),
    style_rate=2e-4,
    generator=GeneratorSettings(kind="stylegan2", second_convolution=True),
    codes=CodesSettings(batch_size=32, rate=1e-2),
    synthesis=SynthesisSettings(batch_size=32, rate=5e-3, average=0.999),
)
_WIDTHS = (512, 512, 512, 512, 512, 256, 128)  # Tables 4 and 5.
_PAPER = OverlordSettings(
    content_size=64,
    style_size=64,
    label_size=512,
    style_noise=0,
    style_penalty=0,
    mirror=False,
    content_penalty=1e-3,
    content_rate=0.01 * ROW_RATE,
    label_rate="auto",
    style_rate=1e-4,
    pretrained_label_encoder=False,
    pretrained_content_encoder=False,
    generator=GeneratorSettings(
        kind="stylegan2", widths=_WIDTHS, second_convolution=True, content_input=False
    ),
    encoder=EncoderSettings(kind="residual"),
    codes=CodesSettings(batch_size=8, visits=30, rate=1e-3, final_share=0.01),
    encoders=StageSettings(share=0),
    synthesis=SynthesisSettings(share=0.25, final_share=1, average=0),
    adversarial=AdversarialSettings(
        weight=1,
        kind="stylegan2",
        widths=_WIDTHS,
        judges="reconstructions",
        conditional=False,
        matching=0,
        augment=Transform(shift=0, colour=0),
        rate=1e-4,
        betas=(0.5, 0.999),
        final_share=1,
    ),
)
PRESETS = layered(
    tiny=[_CAUTIOUS, TINY, _TINY], base=[_CAUTIOUS, BASE, _BASE], paper=[_CAUTIOUS, PAPER, _PAPER]
)
