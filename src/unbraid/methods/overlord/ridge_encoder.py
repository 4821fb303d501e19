"""Encoding through frozen ImageNet features, which generalises from few images."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.methods.stage import Batch, batches_of
from unbraid.nn.backbones import Features, layout, pooled, shrunk
from unbraid.nn.tables import CodeTable

_THUMBNAIL, _RIDGE, _MOST_FITTED = 8, 5.0, 16384
_MOST_CLASSES, _TEMPERATURE = 32, 0.05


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

    def __init__(self, features: Features, content_size: int, label_size: int) -> None:
        super().__init__()
        self.features = features
        inputs = features.layout_size + features.pooled_size + 3 * _THUMBNAIL**2
        sizes = {"content": content_size, "label": label_size}
        self.heads = nn.ModuleDict({name: nn.Linear(inputs, sizes[name]) for name in sizes})
        self.nearest = NearestClass(label_size)

    def descriptors(self, images: Tensor) -> Tensor:
        """The three parts are scaled to vary about as much as one another."""
        maps, thumbnail = self.features.maps(images), shrunk(images, _THUMBNAIL)
        return torch.cat([layout(maps), pooled(maps) / 3, 2 * thumbnail.flatten(1) - 1], dim=1)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        descriptors = self.descriptors(images)
        codes = {name: head(descriptors).float() for name, head in self.heads.items()}
        return codes | {"label": self.nearest(codes["label"])}

    @torch.no_grad()
    def fit(
        self,
        data: ImageSet,
        mirror: bool,
        learned_codes: Callable[[Batch], Codes],
        classes: CodeTable,
        rows: NDArray[np.int64],
    ) -> None:
        """Ridge regression, which on a small set beats any affordable number of steps."""
        from sklearn.linear_model import Ridge

        rows = np.random.default_rng(0).permutation(rows)[:_MOST_FITTED]
        descriptors, codes = [], []
        for flipped in [False, True] if mirror else [False]:
            for batch in batches_of(data, rows, classes.codes.device, flipped):
                descriptors.append(self.descriptors(batch.images).cpu())
                codes.append(learned_codes(batch).map(Tensor.cpu))
        inputs, targets = torch.cat(descriptors).numpy(), Codes.concatenate(codes).present()
        for name, head in self.heads.items():
            ridge = Ridge(_RIDGE).fit(inputs, targets[name].numpy())
            weight = torch.tensor(ridge.coef_).view(-1, inputs.shape[1])  # Flat for one dimension.
            head.load_state_dict({"weight": weight, "bias": torch.tensor(ridge.intercept_)})
        self.nearest.fit(classes.codes)
