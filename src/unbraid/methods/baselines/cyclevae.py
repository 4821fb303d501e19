"""Cycle-consistent VAE: Jha, Anand, Singh and Veeravasarapu, ECCV 2018."""

import torch
from torch import Tensor

from unbraid.codes import Codes
from unbraid.losses.bottlenecks import gaussian_divergence, sampled
from unbraid.methods.base import register
from unbraid.methods.joint import JointMethod, JointSettings
from unbraid.methods.stage import Batch, Losses, Update
from unbraid.nn.encoders import Encoder
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.rows import exchanged, normal_like, shared
from unbraid.settings import Weight, Width
from unbraid.sizes import Size


class CycleVaeSettings(JointSettings):
    content_size: Width = 32
    """Dimensions of the content code."""
    label_size: Width = 128
    """Dimensions of a class's code."""
    kl_weight: Weight = 4e-4
    """Weight of each nat of divergence from the prior."""
    reverse_weight: Weight = 0.1
    """Weight of the reverse cycle."""
    generator: GeneratorSettings = GeneratorSettings()


@register
class CycleVae(JointMethod[CycleVaeSettings]):
    name = "cyclevae"
    settings_type = CycleVaeSettings
    needs_labels = with_classmates = True

    def __init__(self, settings: CycleVaeSettings, size: Size) -> None:
        super().__init__(settings, size)
        content, label = settings.content_size, settings.label_size
        sizes = {"mean": content, "log_variance": content, "label": label}
        self.encoder = Encoder(settings.encoder, size, sizes)
        self.generator = settings.generator.build(size, content, label)

    def encode(self, images: Tensor) -> Codes:
        posterior = self.encoder(images)
        return Codes(posterior["mean"], label=posterior["label"])

    def decode(self, codes: Codes) -> Tensor:
        return self.generator(codes.content, codes.label)

    def updates(self) -> list[Update]:
        return [Update(self._cycles, self.optimiser(self.encoder, self.generator))]

    def _cycles(self, batch: Batch) -> Losses:
        settings, images = self.settings, [batch.images, batch.companions[0].images]
        posteriors = [self.encoder(some) for some in images]
        labels = [posterior.pop("label") for posterior in posteriors]
        # Forward: each of a pair is drawn with the other's label code.
        content = torch.cat([sampled(**posterior) for posterior in posteriors])
        output = self.generator(content, torch.cat(labels[::-1]))
        divergence = sum(gaussian_divergence(**posterior) for posterior in posteriors) / 2
        # Reverse: one random content, drawn in two unrelated classes, is encoded alike in both.
        with torch.no_grad():
            drawn = self.generator(shared(normal_like(posteriors[0]["mean"])), labels[0])
        again = self.encoder(drawn.clamp(0, 1))["mean"]
        return self.reconstruction(output, torch.cat(images)) | {
            "divergence": settings.kl_weight * torch.as_tensor(divergence),
            "reverse": settings.reverse_weight * (again - exchanged(again)).abs().mean(),
        }
