"""Encoding through frozen ImageNet features, which generalises from few images."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.encoders import ImageNetFeatures, pooled

_CELLS, _THUMBNAIL, _RIDGE = 3, 8, 5.0
_MOST_CLASSES, _TEMPERATURE = 32, 0.05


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


class NearestClass(nn.Module):
    """Ridge regression blends the classes' codes, and a blend draws none of them well. This
    sharpens the blend. With no classes, or too many, it changes nothing."""

    codes: Tensor
    inverse: Tensor
    used: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("codes", torch.zeros(_MOST_CLASSES, size))
        self.register_buffer("inverse", torch.zeros(size, _MOST_CLASSES))
        self.register_buffer("used", torch.zeros(_MOST_CLASSES))

    def forward(self, blends: Tensor) -> Tensor:
        shares = (blends @ self.inverse / _TEMPERATURE - 1e4 * (1 - self.used)).softmax(1)
        return blends.lerp((shares @ self.codes).float(), self.used[0])

    def fit(self, codes: Tensor) -> None:
        self.used.zero_()
        if (count := len(codes)) <= min(self.codes.shape):
            self.codes[:count], self.used[:count] = codes, 1
            self.inverse[:, :count] = torch.linalg.pinv(codes.cpu())


class RidgeEncoder(nn.Module):
    """Reads codes linearly from the features' layout, their means and a thumbnail."""

    def __init__(self, view_size: int, codes: Mapping[str, int]) -> None:
        super().__init__()
        self.features = ImageNetFeatures(view_size)
        widths = self.features.backbone.widths
        inputs = widths[3] * _CELLS**2 + sum(widths[-2:]) + 3 * _THUMBNAIL**2
        self.heads = nn.ModuleDict({name: nn.Linear(inputs, codes[name]) for name in codes})
        self.nearest = NearestClass(codes["label"])

    def layout(self, images: Tensor) -> Tensor:
        return layout(self.features.maps(images, stages=3)[3])

    def describe(self, images: Tensor) -> Tensor:
        """The three parts are scaled to vary about as much as one another."""
        maps, thumbnail = self.features.maps(images), _shrunk(images, _THUMBNAIL)
        return torch.cat([layout(maps[3]), pooled(maps) / 3, 2 * thumbnail.flatten(1) - 1], dim=1)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        description = self.describe(images)
        codes = {name: head(description).float() for name, head in self.heads.items()}
        return codes | {"label": self.nearest(codes["label"])}

    @torch.no_grad()
    def fit(self, descriptions: Tensor, codes: Mapping[str, Tensor]) -> None:
        """Ridge regression, which on a small set beats any affordable number of steps."""
        from sklearn.linear_model import Ridge

        for name, head in self.heads.items():
            ridge = Ridge(_RIDGE).fit(descriptions.numpy(), codes[name].numpy())
            head.weight.copy_(torch.tensor(ridge.coef_))  # type: ignore[operator]
            head.bias.copy_(torch.tensor(ridge.intercept_))  # type: ignore[operator]
