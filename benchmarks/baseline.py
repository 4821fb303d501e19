"""Our networks and losses written the ordinary way: what `speed.py` measures the fast path against.

Eager fp32 in the default layout, library normalisation, upsampling before each convolution, grouped
modulated convolution, and embeddings under dense Adam. It shares the fast path's weights, so
tests/test_fast_path.py can show that both compute the same.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.losses.reconstruction import ReconstructionLoss
from unbraid.methods.base import Method
from unbraid.methods.stage import Batch, Stage
from unbraid.nn.encoders import Encoder
from unbraid.nn.layers import SLOPE, AdaIN, UpConv
from unbraid.nn.rows import some
from unbraid.nn.stylegan import StyledConv
from unbraid.nn.tables import CodeTable


class Plain(nn.Module):
    def __init__(self, fast: Any) -> None:
        super().__init__()
        self.fast = fast


class PlainUpConv(Plain):
    def forward(self, features: Tensor) -> Tensor:
        larger = F.interpolate(features.contiguous(), scale_factor=2)
        return F.conv2d(larger, self.fast.weight, self.fast.bias, padding=1)


class PlainAdaIN(Plain):
    def forward(self, features: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.fast.affine(style)[..., None, None].chunk(2, dim=1)
        return F.instance_norm(features) * (1 + scale) + shift


class PlainStyledConv(Plain):
    def forward(self, features: Tensor, latent: Tensor) -> Tensor:
        layer, count = self.fast.convolution, len(features)
        weights = layer.weight * layer.scale * self.fast.modulation(latent)[:, None, :, None, None]
        weights = weights * torch.rsqrt(weights.square().sum((2, 3, 4), keepdim=True) + 1e-8)
        features = features.contiguous().flatten(0, 1)[None]
        if self.fast.blur is None:
            features = F.conv2d(features, weights.flatten(0, 1), padding=1, groups=count)
        else:
            kernels = weights.transpose(1, 2).flatten(0, 1)
            features = F.conv_transpose2d(features, kernels, stride=2, groups=count)
        features = features[0].unflatten(0, (count, -1))
        features = features if self.fast.blur is None else self.fast.blur(features)
        return math.sqrt(2) * F.leaky_relu(features + layer.bias[:, None, None], SLOPE)


class PlainEncoder(Plain):
    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.fast(images.contiguous())


class PlainLoss(Plain):
    def forward(
        self, output: Tensor, target: Tensor, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        settings, features = self.fast.settings, self.fast.features
        output = torch.where(output.clamp(0, 1) == target, target, output).contiguous()
        if weights is not None:
            output = target.lerp(output, weights)
        losses = {"pixels": settings.pixels * F.l1_loss(output, target)}
        if settings.edges:
            levels = [F.avg_pool2d(output - target, side) for side in (1, 2, 4)]
            steps = [level.diff(dim=axis).abs().mean() for level in levels for axis in (2, 3)]
            losses["edges"] = settings.edges * sum(steps) / len(steps)
        if features is not None:
            distances = map(
                F.l1_loss, *(features(some(x, settings.share)) for x in (output, target))
            )
            losses["perceptual"] = settings.perceptual * sum(distances)
        return losses


_PLAIN: dict[type, Any] = {
    UpConv: PlainUpConv,
    AdaIN: PlainAdaIN,
    StyledConv: PlainStyledConv,
    Encoder: PlainEncoder,
    ReconstructionLoss: PlainLoss,
    CodeTable: lambda table: nn.Embedding.from_pretrained(table.codes, freeze=False),
}


def make_plain(method: Method[Any]) -> Method[Any]:
    """Swap the fast modules of a prepared method for ordinary ones, in place."""
    for name, module in reversed(list(method.named_modules())):
        if type(module) in _PLAIN:
            method.set_submodule(name, _PLAIN[type(module)](module))
    return method


class PlainTrainer:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.optimisers = {
            plan: torch.optim.Adam(
                [{"params": part.parameters(), "lr": rate} for part, rate in plan.rates.items()],
                betas=plan.betas,
            )
            for plan in (update.optimiser for update in stage.updates)
        }

    def run(self, step: int, batch: Batch) -> None:
        for update in self.stage.updates:
            if step % update.every == 0:
                self.optimisers[update.optimiser].zero_grad()
                sum(update.loss(batch).values()).backward()
                self.optimisers[update.optimiser].step()
