"""FUNIT: Liu et al., "Few-Shot Unsupervised Image-to-Image Translation", ICCV 2019."""

import torch
from torch import Tensor

from unbraid.codes import Codes
from unbraid.methods.adversary import AdversarialSettings
from unbraid.methods.base import register
from unbraid.methods.baselines.gan import Gan, GanSettings
from unbraid.methods.stage import Batch, Losses
from unbraid.nn.encoders import Encoder
from unbraid.nn.rows import exchanged
from unbraid.settings import Width
from unbraid.sizes import Size


class FunitSettings(GanSettings):
    label_size: Width = 64
    """Dimensions of a class's code."""
    adversarial: AdversarialSettings = AdversarialSettings(
        weight=0.3, judges="translations", content=0, matching=0.3
    )


@register
class Funit(Gan[FunitSettings]):
    name = "funit"
    settings_type = FunitSettings

    def __init__(self, settings: FunitSettings, size: Size) -> None:
        super().__init__(settings, size, settings.label_size)
        self.label_encoder = Encoder(settings.encoder, size, {"label": settings.label_size})

    def encode(self, images: Tensor) -> Codes:
        return Codes(self.content_encoder(images), **self.label_encoder(images))

    def objective(self, batch: Batch) -> Losses:
        """Reconstruction, and for a translation the adversarial and feature-matching losses."""
        own = self.live.encode(batch.images)
        swapped = own.replace(content=exchanged(own.content))
        rebuilt, translated = torch.chunk(self.live.decode(Codes.concatenate([own, swapped])), 2)
        losses = self.reconstruction(rebuilt, batch.images)
        return losses | self.fool(translated, swapped.content, own.content, batch)
