"""Pix2Vox (Xie, Yao, Sun, Zhou and Zhang, ICCV 2019), narrowed to train on a CPU."""

from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet
from unbraid.methods.base import Trainable
from unbraid.methods.sampling import classmates
from unbraid.methods.stage import Batch, Losses, Stage, StageSettings, Update
from unbraid.nn.encoders import Encoder, EncoderSettings
from unbraid.nn.layers import SLOPE, perceptron
from unbraid.nn.rows import uniform
from unbraid.settings import Settings, Width
from unbraid.shape.rendering import unpacked
from unbraid.shape.voxels import SIDE
from unbraid.sizes import Size

THRESHOLD = 0.3
_COARSE = SIDE // 8
_EMPTY = -2.5  # About the logit of the share of a grid that an object fills.
Viewer = Callable[[Tensor], Tensor]
"""From N images, V x N generated views."""


class Pix2VoxSettings(Settings):
    encoder: EncoderSettings = EncoderSettings()
    width: Width = 16
    """Channels at half the grid's side. They double at each coarser level."""
    views: int = Field(default=3, ge=2, le=24)
    """Views of each object in a step."""
    generated_by: int | None = None
    """The checksum of the model whose generated views it is also shown. `--model` sets it."""
    voxels: StageSettings = StageSettings(share=1, batch_size=8, rate=1.5e-3)

    def unused(self) -> dict[str, str]:
        return super().unused() | {"voxels.share": "it trains in one stage"}


def _layers(kind: type[nn.Conv3d | nn.ConvTranspose3d], *widths: int) -> list[nn.Module]:
    """Each halves or doubles the side."""
    blocks = [
        (kind(a, b, 4, 2, 1), nn.GroupNorm(1, b), nn.LeakyReLU(SLOPE)) for a, b in pairwise(widths)
    ]
    return [layer for block in blocks for layer in block]


def _blocks(volumes: Tensor) -> Tensor:
    """N x SIDE^3 as 8 channels at half the side, where convolutions are far cheaper."""
    split = volumes.view(-1, SIDE // 2, 2, SIDE // 2, 2, SIDE // 2, 2)
    return split.permute(0, 1, 3, 5, 2, 4, 6).flatten(4).permute(0, 4, 1, 2, 3)


def _whole(blocks: Tensor) -> Tensor:
    split = blocks.unflatten(1, (2, 2, 2)).permute(0, 4, 1, 5, 2, 6, 3)
    return split.reshape(-1, SIDE, SIDE, SIDE)


class Pix2Vox(Trainable):
    shapes: Tensor
    mean_shape: Tensor

    def __init__(self, settings: Pix2VoxSettings, size: Size) -> None:
        super().__init__()
        self.settings, self.size, width = settings, size, settings.width
        self.encoder = Encoder(settings.encoder, size, {"volume": 4 * width * _COARSE**3})
        self.decoder = nn.Sequential(*_layers(nn.ConvTranspose3d, 4 * width, 2 * width, width))
        self.coarse = nn.Conv3d(width, 8, 1)
        self.scorer = nn.Sequential(
            nn.Conv3d(width + 8, 8, 1), nn.LeakyReLU(SLOPE), nn.Conv3d(8, 8, 3, padding=1)
        )
        cells = 2 * width * _COARSE**3
        self.down = nn.Sequential(*_layers(nn.Conv3d, 8, width))
        self.middle = nn.Sequential(
            *_layers(nn.Conv3d, width, 2 * width),
            nn.Flatten(),
            *perceptron(cells, 256, cells),
            nn.Unflatten(1, (-1, _COARSE, _COARSE, _COARSE)),
            *_layers(nn.ConvTranspose3d, 2 * width, width),
        )
        self.up = nn.ConvTranspose3d(width, 8, 4, 2, 1)
        self.register_buffer("mean_shape", torch.zeros(SIDE, SIDE, SIDE))

    def each_view(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """For V x N images, each one's coarse logits and its scores for them."""
        start = self.encoder(views.flatten(0, 1))["volume"].unflatten(1, (*[_COARSE] * 3, -1))
        context = self.decoder(start.permute(0, 4, 1, 2, 3))
        logits = self.coarse(context) + _EMPTY
        scores = self.scorer(torch.cat([context, logits.sigmoid()], dim=1))
        return logits.unflatten(0, views.shape[:2]), scores.unflatten(0, views.shape[:2])

    def refined(self, logits: Tensor) -> Tensor:
        features = self.down(logits.sigmoid())
        return logits + self.up(features + self.middle(features))

    def forward(self, views: Tensor) -> Tensor:
        """From V x N x 3 x H x W views of N objects, each voxel's probability of being filled."""
        return _whole(self.refined(fused(*self.each_view(views)))).sigmoid()

    def prepare(self, data: ImageSet, shapes: Tensor, viewer: Viewer | None = None) -> None:
        """`shapes` has a row of bits for each of the data's classes."""
        assert data.labels is not None
        self.labels, self.viewer = data.labels, viewer
        self.register_buffer("shapes", shapes, persistent=False)
        trained = shapes[torch.from_numpy(np.unique(data.labels))]
        for part in trained.split(64):
            self.mean_shape += unpacked(part).sum(0) / len(trained)

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        stage, epoch = self.settings.voxels, np.arange(len(self.labels))
        update = Update(self._loss, stage.optimiser({self: stage.rate}))
        others = classmates(epoch, self.labels, self.settings.views - 1)
        return [Stage("voxels", epoch, stage.batch_size, [update], companions=others)]

    def _loss(self, batch: Batch) -> Losses:
        views = torch.stack([_softened(part.images) for part in (batch, *batch.companions)])
        logits, scores = self.each_view(views)
        together = fused(logits, scores)
        single, several = self.refined(torch.cat([logits[0], together])).chunk(2)
        wanted = _blocks(unpacked(self.shapes[batch.labels]))
        made = {"coarse": logits, "fused": together, "single": single, "refined": several}
        losses = {name: _error(guess, wanted) for name, guess in made.items()}
        if self.viewer is not None:  # For half of the objects, since it takes many views.
            generated = self.each_view(self.viewer(batch.images[::2]))
            pairs = zip((logits, scores), generated, strict=True)
            together = fused(*(torch.cat([real[:1, ::2], rest]) for real, rest in pairs))
            losses["generated"] = _error(self.refined(together), wanted[::2])
        return losses


def _error(logits: Tensor, wanted: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits.float(), wanted.expand_as(logits))


def fused(logits: Tensor, scores: Tensor) -> Tensor:
    """Context-aware fusion: each voxel follows the views that score highest there."""
    return (scores.softmax(0) * logits).sum(0)


def _softened(images: Tensor) -> Tensor:
    """Blur some images, since generated views are softer than rendered ones."""
    blurred = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    return images.lerp(blurred, uniform(images, 1).view(-1, 1, 1, 1).clamp(min=0))


def iou(made: Tensor, wanted: Tensor) -> Tensor:
    """Intersection over union, for each of N boolean grids."""
    return (made & wanted).flatten(1).sum(1) / (made | wanted).flatten(1).sum(1).clamp(min=1)
