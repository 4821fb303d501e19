"""Encoding through frozen ImageNet features, which generalises from few images."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.encoders import ImageNetFeatures, pooled

_CELLS, _THUMBNAIL, _RIDGE = 3, 8, 5.0


def layout(maps: Tensor) -> Tensor:
    """Where things are: 3 x 3 cells of unit-length features, less what all the cells share."""
    cells = _shrunk(F.normalize(maps.float().sqrt(), dim=1), _CELLS)
    return 4 * (cells - cells.mean((2, 3), keepdim=True)).flatten(1)


def _shrunk(maps: Tensor, side: int) -> Tensor:
    """Adaptive pooling, in a form that ONNX has."""
    factor = -(-maps.shape[-1] // side)
    if maps.shape[-1] % side:
        maps = F.interpolate(maps, size=side * factor, mode="bilinear")
    return F.avg_pool2d(maps, factor)


class DescribedEncoder(nn.Module):
    """Reads codes linearly from the features' layout, their means and a thumbnail."""

    def __init__(self, view_size: int, codes: Mapping[str, int]) -> None:
        super().__init__()
        self.features = ImageNetFeatures(view_size)
        widths = self.features.backbone.widths
        inputs = widths[3] * _CELLS**2 + sum(widths[-2:]) + 3 * _THUMBNAIL**2
        self.heads = nn.ModuleDict({name: nn.Linear(inputs, codes[name]) for name in codes})

    def layout(self, images: Tensor) -> Tensor:
        return layout(self.features.maps(images, stages=3)[3])

    def describe(self, images: Tensor) -> Tensor:
        """The three parts are scaled to vary about as much as one another."""
        maps, thumbnail = self.features.maps(images), _shrunk(images, _THUMBNAIL)
        return torch.cat([layout(maps[3]), pooled(maps) / 3, 2 * thumbnail.flatten(1) - 1], dim=1)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        description = self.describe(images)
        return {name: head(description).float() for name, head in self.heads.items()}

    @torch.no_grad()
    def fit(self, descriptions: Tensor, codes: Mapping[str, Tensor]) -> None:
        """Ridge regression, which on a small set beats any affordable number of steps."""
        from sklearn.linear_model import Ridge

        for name, head in self.heads.items():
            ridge = Ridge(_RIDGE).fit(descriptions.numpy(), codes[name].numpy())
            head.weight.copy_(torch.tensor(ridge.coef_))  # type: ignore[operator]
            head.bias.copy_(torch.tensor(ridge.intercept_))  # type: ignore[operator]
