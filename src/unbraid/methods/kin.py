"""Kin: LORD with no labels. An image is drawn in the style of another that looks like it."""

import math
from collections.abc import Mapping
from dataclasses import replace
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
from unbraid.losses.bottlenecks import noisy, squared_norm
from unbraid.methods.adversary import AdversarialSettings
from unbraid.methods.base import register
from unbraid.methods.kinship.anatomy import Emphasis, Observer
from unbraid.methods.kinship.descriptors import describe
from unbraid.methods.kinship.search import KinshipSettings, find_kin, first_poses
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
from unbraid.methods.stage import Batch, Losses, Stage, StageSettings, Update, batches_of
from unbraid.nn.encoders import EncoderSettings, build_encoders
from unbraid.nn.generators import GeneratorSettings, StyledByRest
from unbraid.nn.layers import borders, he, perceptron
from unbraid.nn.linalg import leading_components
from unbraid.nn.pretrained import DINOV2
from unbraid.nn.rows import exchanged, some, uniform
from unbraid.nn.tables import CodeTable
from unbraid.settings import Share, Weight, Width, when
from unbraid.sizes import Size

_ANCHOR_SPREAD = 4.0  # Against the noise on the content code.
_ANCHORS_FITTED = 1024


class KinSettings(LatentSettings):
    style_size: Width = 128
    """Dimensions of the style code."""
    content_noise: Weight = 1.0
    """Deviation of the noise on the content code."""
    content_penalty: Weight = 6e-4
    """Weight of the content code's squared norm."""
    content_rate: Weight = 0.3
    """Learning rate of the content codes."""
    style_rate: Weight = 0.1
    """Learning rate of the free codes that kin pool. 0 leaves them out."""
    own: Share = 0.0
    """The share of images that are drawn in their own style. Runs of release 0.2.0 have 0.4."""
    backdrop: bool | Literal["auto"] = "auto"
    """Give the style the mean colour of an image's border. `auto` does unless outlines recur, and
    then turns `generator.content_light` off."""
    clutter: Share = 0.1
    """How much a busy backdrop counts in the loss, against the subject."""
    swaps: Share = 0.5
    """The encoders also learn from generated swaps, this many for each real image."""
    turns: int = Field(default=2, ge=0, le=16)
    """Dimensions of the content code that are drawn towards what changes sign in a mirror."""
    content_start: Weight = 3.0
    """The others start from how an image's layout differs from its kin's, with this deviation."""
    other_view: bool = True
    """In synthesis, read the style from one of the image's kin, as a translation would."""
    kin: KinshipSettings = KinshipSettings()
    generator: GeneratorSettings = NARROW_GENERATOR
    encoder: EncoderSettings = NARROW_ENCODER
    codes: CodesSettings = CodesSettings(visits=24, muon=4)
    encoders: StageSettings = StageSettings(share=0.2, muon=4)
    synthesis: SynthesisSettings = SynthesisSettings(
        share=0.7,
        batch_size=24,
        rate=1e-3,
        encoder_rate=1e-3,
        code_weight=0.1,
        muon=4,
        average=0.99,
    )
    adversarial: AdversarialSettings = AdversarialSettings(
        weight="auto", judges="reconstructions", content=1e-3, matching=0.35
    )

    def code_sizes(self) -> dict[str, int]:
        return {"content": self.content_size, "style": self.style_size}

    def bottlenecks(self) -> dict[str, tuple[float, float]]:
        return {"content": (self.content_noise, self.content_penalty)}

    def pretrained(self) -> list[str]:
        return super().pretrained() + ([DINOV2] if self.kin.pretrained else [])

    def for_labels(self, labels: NDArray[np.int64] | None) -> "KinSettings":
        if self.kin.pretrained or not self.adversarial.pretrained():
            return self
        without = self.adversarial.model_copy(update={"weight": 0.0})
        return self.model_copy(update={"adversarial": without})

    def for_outlines(self, recur: bool) -> Self:
        settings = super().for_outlines(recur)
        if self.backdrop != "auto":
            return settings
        if recur:
            return settings.model_copy(update={"backdrop": False})
        # In photographs, the border often shows the subject's own hair or fur.
        unlit = self.generator.model_copy(update={"content_light": False})
        return settings.model_copy(update={"backdrop": True, "generator": unlit})

    def unused(self) -> dict[str, str]:
        dropped = self.adversarial.kind == "projected" and not self.kin.pretrained
        reason = "a projected discriminator needs kin.pretrained (a stylegan2 one does not)"
        return (
            when(dropped, reason, "adversarial")
            | when(not self.kin.pretrained, "kin.pretrained is false", "clutter")
            | when(self.backdrop, "backdrop is, or comes to, true", "other_view")
            | super().unused()
        )


_TINY = KinSettings(
    backdrop=False,
    style_size=16,
    kin=KinshipSettings(pretrained=False, count=3),
    synthesis=SynthesisSettings(share=0.15, average=0, muon=0),
    adversarial=AdversarialSettings(weight=0),
)
_BASE = KinSettings(
    style_size=256, synthesis=SynthesisSettings(batch_size=32, rate=6e-4, encoder_rate=3e-4, muon=0)
)
_PAPER = KinSettings(  # LORD's recipe.
    style_size=256,
    content_penalty=1e-4,
    content_rate=3e-3 * ROW_RATE,
    encoders=StageSettings(share=0),
    synthesis=SynthesisSettings(share=1, average=0, muon=0),
    adversarial=AdversarialSettings(weight=0),
)


class BackdropStyle(nn.Module):
    """A style for the mean colour of an image's border."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*perceptron(3, 64), he(nn.Linear(64, size), gain=0.05))

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(4 * borders(images).mean(2) - 2).float()


@register
class Kin(LatentMethod[KinSettings]):
    """The symbols are those of docs/methods/kin.md."""

    name = "kin"
    settings_type = KinSettings
    paper_epochs = 400
    presets = layered(tiny=[TINY, _TINY], base=[BASE, _BASE], paper=[PAPER, LORD_NETWORKS, _PAPER])
    traits: Tensor
    kin: Tensor
    inherited: Tensor
    """Each image's style in the trained model that this run goes on from, or zeros."""
    anchors: Tensor

    def __init__(self, settings: KinSettings, size: Size) -> None:
        super().__init__(settings, size)
        sizes = settings.code_sizes()
        self.generator = StyledByRest(settings.generator, size, sizes)
        self.encoders = build_encoders(settings.encoder, size, sizes, settings.one_trunk)

    def prepare(self, data: ImageSet) -> None:
        settings, kin, images = self.settings, self.settings.kin, len(data)
        size, anchored = settings.style_size, min(settings.turns, settings.content_size)
        self.observer = Observer(kin.view_size) if kin.pretrained else None
        super().prepare(data)
        if kin.pretrained and settings.clutter < 1:
            self.emphasis = Emphasis(images, settings.clutter)
        self.content_table = CodeTable(images, settings.content_size)  # c_i
        self.styler = nn.Sequential(*perceptron(kin.traits, 256), nn.Linear(256, size))  # S
        self.style_table = CodeTable(images, size) if settings.style_rate else None  # u_k
        self.backdrop = BackdropStyle(size) if settings.backdrop else None  # B
        self.register_buffer("traits", torch.zeros(images, kin.traits))  # t_j
        self.register_buffer("kin", torch.zeros(images, kin.count, dtype=torch.int64))
        self.register_buffer("inherited", torch.zeros(images, size))
        self.register_buffer("anchors", torch.zeros(images, anchored), persistent=anchored > 0)

    def adopt(self, codes: Codes) -> None:
        self.content_table.codes.copy_(codes.content)

    @torch.no_grad()
    def _find_kin(self, warm: bool, rows: NDArray[np.int64]) -> None:
        settings, device = self.settings, self.kin.device
        rows = self.shuffled(rows)
        descriptors = describe(batches_of(self.data, rows, device), self.observer, self.emphasis)
        traits, kin = find_kin(settings.kin, descriptors)
        self.traits[rows] = traits.to(device) * math.sqrt(traits.shape[1])
        self.kin[rows] = torch.tensor(rows)[kin].to(device)
        for parameter in self.styler[-1].parameters():
            parameter.zero_()
        if self.style_table is not None:
            self.style_table.codes.zero_()
        anchored = self.anchors.shape[1]
        if warm:  # The traits are new, so codes start from what the trained encoder says.
            for batch in batches_of(self.data, rows, device):
                codes = self.encode(batch.images)
                self.inherited[batch.indices] = codes.appearance() - self._backdrop_style(batch)
                self.anchors[batch.indices] = codes.content[:, :anchored]
        else:
            yaw = descriptors.asymmetry
            yaw = yaw - yaw[kin].mean(1)  # What kin share is no pose.
            yaw = _ANCHOR_SPREAD * yaw @ leading_components(yaw[:_ANCHORS_FITTED], anchored)
            self.anchors[rows] = yaw.to(device)
            if settings.backdrop:
                descriptors = descriptors._replace(backdrop=descriptors.backdrop[:, :0])
            poses = first_poses(descriptors, kin, settings.content_size - anchored)
            self.content_table.codes[rows, anchored:] += settings.content_start * poses.to(device)
        self.content_table.codes[rows, :anchored] = self.anchors[rows]

    def _one_of_kin(
        self, rows: NDArray[np.int64], random: np.random.Generator
    ) -> NDArray[np.int64]:
        places = random.integers(self.kin.shape[1], size=len(rows))
        return self.kin[rows, places].cpu().numpy()[None]

    def _backdrop_style(self, batch: Batch) -> Tensor | float:
        return 0.0 if self.backdrop is None else self.backdrop(batch.images)

    def _codes(self, batch: Batch, donors: Tensor) -> Codes:
        """c_i, and s_ji = S(t_j) + (the mean of u_k over j's kin) + B(b_i), for donors j."""
        style = self.inherited[donors] + self.styler(self.traits[donors])
        if self.style_table is not None:
            free = self.style_table(self.kin[donors].flatten())
            style = style + free.unflatten(0, (len(donors), -1)).mean(1)
        return Codes(self.content_table(batch.indices), style + self._backdrop_style(batch))

    def learned_codes(self, batch: Batch) -> Codes:
        return self._codes(batch, batch.indices)

    def noisy(self, codes: Codes) -> Codes:
        return codes.replace(content=noisy(codes.content, self.settings.content_noise))

    def latent_loss(self, batch: Batch) -> Losses:
        """l(G(c_i + sigma z, s_ji), x_i) + lambda |c_i - a_i|^2, where j is one of i's kin."""
        settings, (whether, which) = self.settings, (uniform(batch.indices, 2) + 1) / 2
        place = (which * settings.kin.count).long().clamp(max=settings.kin.count - 1)
        donors = torch.where(whether < settings.own, batch.indices, self.kin[batch.indices, place])
        codes, anchors = self._codes(batch, donors), self.anchors[batch.indices]
        offset = codes.content - F.pad(anchors, (0, settings.content_size - anchors.shape[1]))
        losses = self.reconstruction(
            self.generator(self.noisy(codes)), batch.images, self.weights(batch)
        )
        return losses | {"bottleneck": settings.content_penalty * squared_norm(offset)}

    @torch.no_grad()
    def examples(self, batch: Batch) -> tuple[Tensor, Codes]:
        """Real images tie each pose to few objects. Swaps teach the encoders to part them."""
        codes = self.learned_codes(batch)
        if not self.settings.swaps:
            return batch.images, codes
        swapped = codes.replace(content=exchanged(codes.content))
        swapped = swapped.map(partial(some, share=self.settings.swaps))
        drawn = self.generator(swapped).clamp(0, 1)
        return torch.cat([batch.images, drawn]), Codes.concatenate([codes, swapped])

    def swaps_loss(self, batch: Batch) -> Losses:
        images, codes = self.examples(batch)
        return {"encoders": code_distance(self.encoders(images), codes)}

    def synthesis_loss(self, batch: Batch) -> Losses:
        step = self.synthesise(batch, self.encoders, self.noisy)
        losses = self.reconstruction(step.reconstructions, step.originals, step.weights)
        distance = self.settings.synthesis.code_weight * code_distance(step.encoded, step.learned)
        return losses | {"encoders": distance} | step.adversarial

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        settings, epoch = self.settings, self.epoch(steps)
        rates = dict.fromkeys([self.generator, self.styler], settings.codes.rate)
        rates[self.content_table] = settings.content_rate
        if self.style_table is not None:
            rates[self.style_table] = settings.style_rate
        if self.backdrop is not None:
            rates[self.backdrop] = settings.codes.rate
        update = Update(self.latent_loss, settings.codes.optimiser(rates))
        synthesis = self.synthesis_stage(epoch, self.synthesis_loss, self.encoders)
        if settings.other_view and not settings.backdrop:
            synthesis = replace(synthesis, companions=self._one_of_kin)
        return [
            self.codes_stage(epoch, [update], self.swaps_loss, partial(self._find_kin, warm)),
            self.encoders_stage(epoch, self.swaps_loss),
            synthesis,
            *self.detail_stages(steps),
        ]
