"""FactorVAE: Kim and Mnih, "Disentangling by Factorising", 2018. No labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import model_validator
from torch import Tensor

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.adversarial import discriminator_loss
from unbraid.losses.bottlenecks import gaussian_divergence, sampled
from unbraid.methods.base import register
from unbraid.methods.joint import JointMethod, JointSettings
from unbraid.methods.stage import ONE_STEP, Batch, Losses, Optimiser, Stage, Update, batches_of
from unbraid.nn.encoders import Encoder
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.layers import critic
from unbraid.settings import Weight, Width, when
from unbraid.sizes import Size

_PRECOMPUTED = 256


class FactorVaeSettings(JointSettings):
    latent_size: Width = 16
    """Dimensions of the latent code, content and style together."""
    content_ranks: tuple[int, ...] = (0, 1, 2)
    """The dimensions that are content, by their rank in how much they move edges."""
    kl_weight: Weight = 4e-4
    """Weight of each nat of divergence from the prior."""
    correlation_weight: Weight = 25.0
    """Gamma: the weight of the total correlation, as a multiple of `kl_weight`."""
    generator: GeneratorSettings = GeneratorSettings()

    @model_validator(mode="after")
    def _ranks_fit(self) -> "FactorVaeSettings":
        ranks = set(self.content_ranks)
        if (
            not ranks
            or len(ranks) < len(self.content_ranks)
            or not ranks < {*range(self.latent_size)}
        ):
            raise ValueError("content_ranks must be some, not all, of 0 to latent_size - 1")
        return self

    def shares(self) -> dict[str, float]:
        return super().shares() | {"split": ONE_STEP}

    def unused(self) -> dict[str, str]:
        return super().unused() | when(not self.kl_weight, "kl_weight is 0", "correlation_weight")


@register
class FactorVae(JointMethod[FactorVaeSettings]):
    name = "factorvae"
    settings_type = FactorVaeSettings
    ranking: Tensor

    def __init__(self, settings: FactorVaeSettings, size: Size) -> None:
        super().__init__(settings, size)
        latent, content = settings.latent_size, list(settings.content_ranks)
        self.encoder = Encoder(settings.encoder, size, {"mean": latent, "log_variance": latent})
        self.generator = settings.generator.build(size, latent, latent)
        self.register_buffer("ranking", torch.arange(latent))
        self.content_first = content + [rank for rank in range(latent) if rank not in content]

    def encode(self, images: Tensor) -> Codes:
        ordered = self.encoder(images)["mean"][:, self.ranking[self.content_first]]
        count = len(self.settings.content_ranks)
        return Codes(ordered[:, :count], ordered[:, count:])

    def decode(self, codes: Codes) -> Tensor:
        ordered = torch.cat([codes.content, codes.appearance()], dim=1)
        return self._draw(ordered[:, self.ranking[self.content_first].argsort()])

    def _draw(self, latent: Tensor) -> Tensor:
        return self.generator(latent, latent)

    def prepare(self, data: ImageSet) -> None:
        super().prepare(data)
        self.critic = critic(self.settings.latent_size)

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        # The critic's negatives are shuffled over the whole batch.
        joint = replace(self.joint_stage(), divisible=False)
        still = Update(self._objective, Optimiser({self.generator: 0.0}))
        some = np.random.default_rng(0).permutation(len(self.data))[:_PRECOMPUTED]
        return [
            joint,
            replace(joint, name="split", epoch=some, updates=[still], precompute=self._rank),
        ]

    def updates(self) -> list[Update]:
        return [
            Update(self._objective, self.optimiser(self.encoder, self.generator)),
            Update(self._judge, Optimiser({self.critic: 2e-4}, (0.5, 0.9))),
        ]

    def _objective(self, batch: Batch) -> Losses:
        """Eq. 2, with the total correlation estimated by the critic's log-odds (Eq. 3)."""
        settings, posterior = self.settings, self.encoder(batch.images)
        latent = sampled(**posterior)
        batch.shared["latent"] = latent.detach()
        correlation = self.critic(latent).float().mean()
        return self.reconstruction(self._draw(latent), batch.images) | {
            "divergence": settings.kl_weight * gaussian_divergence(**posterior),
            "correlation": settings.kl_weight * settings.correlation_weight * correlation,
        }

    def _judge(self, batch: Batch) -> Losses:
        latent = batch.shared["latent"]
        independent = latent.gather(0, torch.rand_like(latent).argsort(0))  # Algorithm 1
        return {"critic": discriminator_loss(self.critic(latent), self.critic(independent))}

    @torch.no_grad()
    def _rank(self, rows: NDArray[np.int64]) -> None:
        """Order the dimensions by how far the edges move when one is taken from another image."""
        batches = batches_of(self.data, rows, self.ranking.device)
        latent = torch.cat([self.encoder(batch.images)["mean"] for batch in batches])
        moved = torch.zeros_like(latent[0])
        others = latent[torch.randperm(len(latent))]
        for own, other in zip(latent.split(32), others.split(32), strict=True):
            before = edge_strength(self._draw(own))
            for dimension, chosen in enumerate(torch.eye(len(moved), device=moved.device)):
                after = edge_strength(self._draw(own.lerp(other, chosen)))
                moved[dimension] += (after - before).abs().sum()
        self.ranking.copy_(moved.argsort(descending=True, stable=True))


def edge_strength(images: Tensor) -> Tensor:
    """Where an image's edges are, whatever their colour or contrast. Each image's sum is 1."""
    across, down = images.diff(dim=3)[:, :, 1:], images.diff(dim=2)[..., 1:]
    strength = (across.square() + down.square()).sum(1).sqrt()
    return strength / (strength.sum((1, 2), keepdim=True) + 1e-6)
