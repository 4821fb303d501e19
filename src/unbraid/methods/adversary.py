"""The discriminator of the synthesis stage, with its updates."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from unbraid.losses.adversarial import discriminator_loss, generator_loss, r1_penalty
from unbraid.methods.stage import Batch, Losses, Optimiser, Update
from unbraid.nn.augment import Transform
from unbraid.nn.pretrained import RESNET18
from unbraid.nn.projected import ProjectedDiscriminator
from unbraid.nn.stylegan import StyleGANDiscriminator
from unbraid.settings import Settings, Weight, Widths


class AdversarialSettings(Settings):
    weight: Weight = 0.0
    """Weight of the adversarial loss. 0 trains no discriminator."""
    kind: Literal["projected", "stylegan2"] = "projected"
    """Heads on frozen ImageNet features, or OverLORD's Table 5."""
    widths: Widths = (128, 64, 32, 16, 8)
    """stylegan2: channels at 4, 8, 16... pixels. projected: the first is the heads' width."""
    depth: int = Field(default=3, ge=1, le=4)
    """projected: how many of ResNet-18's stages it sees."""
    judges: Literal["reconstructions", "translations"] = "translations"
    """The generated images that it sees. The paper's Eq. 7 has reconstructions."""
    conditional: bool = True
    """Tell it which class each image should be of."""
    augment: Transform = Transform()
    """Changes to every image that it sees."""
    rate: Weight = 5e-3
    """Its learning rate."""
    r1: Weight = 0.5
    """Weight of the R1 penalty."""
    r1_every: int = Field(default=16, ge=1)
    """R1 runs on one step in this many, at that multiple of its weight."""

    def pretrained(self) -> list[str]:
        return [RESNET18] if self.weight and self.kind == "projected" else []


class Adversary(nn.Module):
    def __init__(self, settings: AdversarialSettings, size: int, label_size: int) -> None:
        super().__init__()
        self.settings = settings
        condition_size = label_size if settings.conditional else 0
        self.network: ProjectedDiscriminator | StyleGANDiscriminator
        if settings.kind == "projected":
            self.network = ProjectedDiscriminator(
                settings.depth, settings.widths[0], condition_size
            )
        else:
            self.network = StyleGANDiscriminator(size, settings.widths, condition_size)

    def fool(self, fakes: Tensor, label_codes: Tensor | None, batch: Batch) -> Tensor:
        """The generator's loss. Fake number i should be of the class of the batch's image i."""
        view = self._view(fakes)
        condition = None
        if label_codes is not None:
            condition = nn.functional.layer_norm(label_codes, label_codes.shape[1:])
        batch.shared.update(fake_view=[part.detach() for part in view], condition=condition)
        return self.settings.weight * generator_loss(self.network(view, condition))

    def updates(self) -> list[Update]:
        """To follow the update that calls `fool`."""
        optimiser = Optimiser({self.network: self.settings.rate}, betas=(0.0, 0.99))
        penalty = Update(self._r1, optimiser, every=self.settings.r1_every)
        return [Update(self._judge, optimiser), *([penalty] if self.settings.r1 else [])]

    def _view(self, images: Tensor) -> list[Tensor]:
        return self.network.view(self.settings.augment(images))

    def _judge(self, batch: Batch) -> Losses:
        with torch.no_grad():
            batch.shared["real_view"] = self._view(batch.images)
        real = self.network(batch.shared["real_view"], batch.shared["condition"])
        fake = self.network(batch.shared["fake_view"], batch.shared["condition"])
        return {"discriminator": discriminator_loss(real, fake)}

    def _r1(self, batch: Batch) -> Losses:
        view = [part.detach().requires_grad_() for part in batch.shared["real_view"]]
        penalty = r1_penalty(self.network(view, batch.shared["condition"]), view)
        return {"r1": self.settings.r1 * self.settings.r1_every * penalty}
