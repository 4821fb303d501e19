"""OverLORD: Gabbay and Hoshen, "Learning Disentangled Representations for Image Translation"."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.bottlenecks import noisy, squared_norm
from unbraid.methods.base import register
from unbraid.methods.latent import LatentMethod, code_distance
from unbraid.methods.overlord.anchors import Anchors
from unbraid.methods.overlord.ridge_encoder import RidgeEncoder
from unbraid.methods.overlord.settings import PRESETS, OverlordSettings
from unbraid.methods.overlord.symmetry import Symmetric, mirrored
from unbraid.methods.stage import Batch, Losses, Precompute, Stage, Update
from unbraid.nn.backbones import RESNET, Features
from unbraid.nn.encoders import Encoder, Encoders, build_encoders
from unbraid.nn.generators import StyledByRest
from unbraid.nn.tables import CodeTable
from unbraid.sizes import Size


@register
class Overlord(LatentMethod[OverlordSettings]):
    name = "overlord"
    settings_type = OverlordSettings
    needs_labels = True
    paper_epochs = 300
    paper_size = 256
    presets = PRESETS

    def __init__(self, settings: OverlordSettings, size: Size) -> None:
        super().__init__(settings, size)
        self.style_encoder = None
        if settings.style != "none":  # E_s
            self.style_encoder = self._encoder(settings.style_kind, style=settings.style_size)
        generator = Symmetric if settings.mirror else StyledByRest
        self.generator = generator(settings.generator, size, settings.code_sizes())  # G
        self.encoders = self._build_encoders()  # E_c and E_y

    def _encoder(self, kind: str, **sizes: int) -> Encoder:
        return Encoder(self.settings.encoder.model_copy(update={"kind": kind}), self.size, sizes)

    def encode(self, images: Tensor) -> Codes:
        codes = self.encoders(images)
        if "style" not in codes and self.style_encoder is not None:
            codes |= self.style_encoder(images)
        return Codes(**codes)

    def prepare(self, data: ImageSet) -> None:
        settings = self.settings
        if settings.amortised:
            self.content_encoder = self._encoder(
                settings.encoder.kind, content=settings.content_size
            )
        super().prepare(data)
        self.content_table = CodeTable(len(data), settings.content_size)  # c'_i
        self.label_table = CodeTable(len(data.classes), settings.label_size)  # e_y
        self.anchors = None
        if settings.anchored:
            self.anchors = Anchors(settings.anchors, len(data), settings.content_size)

    def adopt(self, codes: Codes) -> None:
        self.label_table.take_class_means(codes.present()["label"], self.labels)
        self.content_table.codes.copy_(codes.content)
        if self.anchors is not None:
            self.anchors.keep(slice(None), codes.content)
            self.content_table.codes -= self.anchors.codes

    # Section 3.1: disentanglement.

    def learned_codes(self, batch: Batch, transformed: bool = False) -> Codes:
        """c'_i, e_y, and Eq. 4: s_i = E_s(x_i^trans)."""
        codes = Codes(self._content(batch), label=self.label_table(batch.labels))
        if self.style_encoder is None:
            return codes
        view = self.settings.transform(batch.images) if transformed else batch.images
        return codes.replace(**self.style_encoder(view))

    def noisy(self, codes: Codes) -> Codes:
        """The noisy channel, c_i = c'_i + z. In the paper, `style_noise` is 0."""
        codes = codes.replace(content=noisy(codes.content, self.settings.content_noise))
        if codes.style is None:
            return codes
        return codes.replace(style=noisy(codes.style, self.settings.style_noise))

    def disentanglement_loss(self, batch: Batch) -> Losses:
        """Eq. 5: l(G(e_y, E_s(x_i^trans), c'_i + z), x_i) + lambda_cb |c'_i|^2."""
        settings, codes = self.settings, self.learned_codes(batch, transformed=True)
        losses = self.reconstruction(self.generator(self.noisy(codes)), batch.images)
        offset = codes.content - self._anchor(batch)
        losses["bottleneck"] = settings.content_penalty * squared_norm(offset)
        if codes.style is not None and settings.style_penalty:
            losses["style"] = settings.style_penalty * squared_norm(codes.style)
        return losses

    # Section 3.2: synthesis.

    def synthesis_loss(self, batch: Batch, encoders: Encoders) -> Losses:
        """Eq. 8: L_gen + lambda_enc L_enc + lambda_adv L_adv."""
        step = self.synthesise(batch, encoders, self.noisy)
        # Eq. 6: L_gen = l(G(E_y(x_i), E_s(x_i), E_c(x_i)), x_i),
        losses = self.reconstruction(step.reconstructions, step.originals)
        if step.encoded:  # and L_enc = |E_y(x_i) - e_y|^2 + |E_c(x_i) - c_i|^2.
            distance = code_distance(step.encoded, step.learned)
            losses["encoders"] = self.settings.synthesis.code_weight * distance
        # Eq. 7: L_adv = log D(x_i) + log(1 - D(G(...))). The stage's next update moves D.
        return losses | step.adversarial

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        settings, epoch, trained = self.settings, self.epoch(steps), self._trained_encoders()
        rates: dict[nn.Module, float] = {
            self.generator: settings.codes.rate,
            self.label_table: float(settings.label_rate),
        }
        if settings.amortised:
            rates[self.content_encoder] = settings.style_rate
        else:
            rates[self.content_table] = settings.content_rate
        if self.style_encoder is not None:
            rates[self.style_encoder] = settings.style_rate
        update = Update(self.disentanglement_loss, settings.codes.optimiser(rates))
        stages = [
            self.codes_stage(epoch, [update], self.encoder_loss, self._find_anchors(warm)),
            self._ridge_stage(epoch) or self.encoders_stage(epoch, self.encoder_loss),
            self.synthesis_stage(epoch, partial(self.synthesis_loss, encoders=trained), trained),
        ]
        stages = [replace(stage, mirror=settings.mirror) for stage in stages]
        return stages + self.detail_stages(steps)

    # Where the additions join. With `paper`, content is the table's row, its anchor is 0, and all
    # encoders are trained.

    def _content(self, batch: Batch) -> Tensor:
        if self.settings.amortised:  # Figure 14's ablation.
            return self.content_encoder(batch.images)["content"]
        return mirrored(self.content_table(batch.indices), batch.mirrored) + self._anchor(batch)

    def _anchor(self, batch: Batch) -> Tensor | float:
        if self.anchors is None:
            return 0.0
        return mirrored(self.anchors.codes[batch.indices], batch.mirrored)

    def _find_anchors(self, warm: bool) -> Precompute | None:
        if self.anchors is None or (ridge := self._ridge()) is None:
            return None
        return partial(self.anchors.extend if warm else self.anchors.find, ridge, self.data)

    def _build_encoders(self) -> Encoders:
        """Those that are trained, then any pretrained one."""
        settings, ridge = self.settings, None
        if settings.pretrained_content_encoder:
            features = Features(RESNET, settings.encoder.view_size)
            ridge = RidgeEncoder(features, settings.content_size, settings.label_size)
        encoders = build_encoders(
            settings.encoder, self.size, settings.trained_codes(), settings.one_trunk
        )
        self.trained_count = len(encoders)
        if ridge is not None:
            encoders.append(ridge)
        elif settings.pretrained_label_encoder:
            encoders.append(self._encoder("imagenet", label=settings.label_size))
        return encoders

    def _trained_encoders(self) -> Encoders:
        """A pretrained one is dear to run, and gives nearly the learned codes anyway."""
        return Encoders(self.encoders[: self.trained_count])

    def _ridge(self) -> RidgeEncoder | None:
        return next((one for one in self.encoders if isinstance(one, RidgeEncoder)), None)

    def _ridge_stage(self, epoch: NDArray[np.int64]) -> Stage | None:
        """The ridge encoder is solved for at once, so the stage's steps only measure it."""
        if (ridge := self._ridge()) is None:
            return None
        stage, mirror = self.settings.encoders, self.settings.mirror
        rates = {self._trained_encoders(): stage.rate, ridge: 0.0}
        update = Update(self.encoder_loss, stage.optimiser(rates))
        solve = partial(ridge.fit, self.data, mirror, self.learned_codes, self.label_table)
        return Stage("encoders", epoch, stage.batch_size, [update], precompute=solve)
