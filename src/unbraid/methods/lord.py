"""LORD: Gabbay and Hoshen, "Demystifying Inter-Class Disentanglement", ICLR 2020."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from torch import nn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.bottlenecks import noisy, squared_norm
from unbraid.methods.base import register
from unbraid.methods.baselines.style_clusters import StyleClusters
from unbraid.methods.first_codes import first_content
from unbraid.methods.latent import (
    CodesSettings,
    LatentMethod,
    LatentSettings,
    SynthesisSettings,
    code_distance,
)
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
from unbraid.methods.sampling import classmates
from unbraid.methods.stage import Batch, Losses, Stage, StageSettings, Update
from unbraid.nn.backbones import RESNET
from unbraid.nn.encoders import EncoderSettings, build_encoders
from unbraid.nn.generators import GeneratorSettings, StyledByRest
from unbraid.nn.tables import CodeTable
from unbraid.settings import Weight, Width
from unbraid.sizes import Size


class LordSettings(LatentSettings):
    content_noise: Weight = 1.0
    """Deviation of the noise on the content code."""
    content_penalty: Weight = 2e-4
    """Weight of the content code's squared norm."""
    content_rate: Weight = 0.5
    """Learning rate of the content codes."""
    label_size: Width = 64
    """Dimensions of a class's code."""
    label_rate: Weight = 0.05
    """Learning rate of the class codes."""
    style_clusters: int = Field(default=1, ge=1, le=4096)
    """Above 1, split each class into this many styles, by k-means on ImageNet features."""
    content_start: Weight = 3.0
    """Content codes start from the images' outlines, with this deviation. With 0, near zero."""
    other_view: bool = True
    """In synthesis, read the label from another image of the class, as a translation does."""
    generator: GeneratorSettings = NARROW_GENERATOR
    encoder: EncoderSettings = NARROW_ENCODER
    codes: CodesSettings = CodesSettings(visits=8, muon=4)
    encoders: StageSettings = StageSettings(share=0.2, muon=4)
    synthesis: SynthesisSettings = SynthesisSettings(
        share=0.55, rate=1e-3, encoder_rate=1e-3, code_weight=0.1, muon=4
    )

    def code_sizes(self) -> dict[str, int]:
        style = {"style": self.label_size} if self.style_clusters > 1 else {}
        return {"content": self.content_size, "label": self.label_size} | style

    def bottlenecks(self) -> dict[str, tuple[float, float]]:
        return {"content": (self.content_noise, self.content_penalty)}

    def pretrained(self) -> list[str]:
        return super().pretrained() + ([RESNET.weights] if self.style_clusters > 1 else [])

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        if self.style_clusters > 1:
            unused.pop("encoder.view_size", None)
        return unused


_PLAIN = LordSettings(  # Without what makes `small` quick, which is unmeasured at other sizes.
    content_start=0,
    content_rate=0.3,
    label_rate=0.02,
    other_view=False,
    codes=CodesSettings(visits=30),
    encoders=StageSettings(share=0.3),
    synthesis=SynthesisSettings(share=0.15, rate=3e-4, encoder_rate=3e-4, muon=0),
)
_PAPER = LordSettings(
    label_size=256,
    content_penalty=1e-4,
    content_rate=3e-3 * ROW_RATE,
    label_rate=3e-3 * ROW_RATE,
    encoders=StageSettings(share=0),
    synthesis=SynthesisSettings(share=1),
)


@register
class Lord(LatentMethod[LordSettings]):
    name = "lord"
    settings_type = LordSettings
    needs_labels = True
    paper_epochs = 400
    presets = layered(
        tiny=[_PLAIN, TINY, LordSettings(label_size=16)],
        base=[_PLAIN, BASE, LordSettings(label_size=256)],
        paper=[_PLAIN, PAPER, LORD_NETWORKS, _PAPER],
    )

    def __init__(self, settings: LordSettings, size: Size) -> None:
        super().__init__(settings, size)
        sizes = settings.code_sizes()
        self.generator = StyledByRest(settings.generator, size, sizes)
        self.encoders = build_encoders(settings.encoder, size, sizes, settings.one_trunk)

    def prepare(self, data: ImageSet) -> None:
        settings = self.settings
        self.clusters = None
        if settings.style_clusters > 1:
            self.clusters = StyleClusters(
                data,
                settings.style_clusters,
                settings.label_size,
                RESNET,
                settings.encoder.view_size,
            )
        super().prepare(data)
        self.content_table = CodeTable(len(data), settings.content_size)
        self.label_table = CodeTable(len(data.classes), settings.label_size)

    def adopt(self, codes: Codes) -> None:
        self.content_table.codes.copy_(codes.content)
        self.label_table.take_class_means(codes.present()["label"], self.labels)

    def learned_codes(self, batch: Batch) -> Codes:
        """A content code c_i for each image, and one code e_y that its whole class shares."""
        codes = Codes(self.content_table(batch.indices), label=self.label_table(batch.labels))
        return codes if self.clusters is None else codes.replace(style=self.clusters(batch))

    def noisy(self, codes: Codes) -> Codes:
        """c_i + z, where z ~ N(0, sigma^2 I)."""
        return codes.replace(content=noisy(codes.content, self.settings.content_noise))

    def latent_loss(self, batch: Batch) -> Losses:
        """The first stage: l(G(e_y, c_i + z), x_i) + lambda |c_i|^2."""
        codes = self.learned_codes(batch)
        output = self.generator(self.noisy(codes))
        bottleneck = self.settings.content_penalty * squared_norm(codes.content)
        return self.reconstruction(output, batch.images) | {"bottleneck": bottleneck}

    def amortised_loss(self, batch: Batch) -> Losses:
        """The second: l(G(E_y(x_i), E_c(x_i)), x_i) + alpha (|E_y - e_y|^2 + |E_c - c_i|^2)."""
        step = self.synthesise(batch, self.encoders, self.noisy)
        losses = self.reconstruction(step.reconstructions, step.originals)
        alpha = self.settings.synthesis.code_weight
        losses["encoders"] = alpha * code_distance(step.encoded, step.learned)
        return losses | step.adversarial

    def _survey(self, warm: bool, rows: NDArray[np.int64]) -> None:
        settings, codes = self.settings, self.content_table.codes
        if self.clusters is not None:
            style_encoder = (lambda images: self.encoders(images)["style"]) if warm else None
            self.clusters.find(style_encoder, rows)
        if settings.content_start and not warm:
            first = first_content(self.data, rows, settings.content_size)
            codes[rows] += settings.content_start * first.to(codes)

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        settings, epoch = self.settings, self.epoch(steps)
        rates: dict[nn.Module, float] = {
            self.generator: settings.codes.rate,
            self.content_table: settings.content_rate,
            self.label_table: settings.label_rate,
        }
        if self.clusters is not None:
            rates[self.clusters.table] = settings.label_rate
        surveys = self.clusters is not None or (settings.content_start and not warm)
        survey = partial(self._survey, warm) if surveys else None
        update = Update(self.latent_loss, settings.codes.optimiser(rates))
        synthesis = self.synthesis_stage(epoch, self.amortised_loss, self.encoders)
        if settings.other_view and self.clusters is None and self.labels is not None:
            synthesis = replace(synthesis, companions=classmates(epoch, self.labels))
        return [
            self.codes_stage(epoch, [update], self.encoder_loss, survey),
            self.encoders_stage(epoch, self.encoder_loss),
            synthesis,
            *self.detail_stages(steps),
        ]
