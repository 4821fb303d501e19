"""LORD's style clustering: each class is split by k-means, and each part has a code of its own."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unbraid.data.grouping import members
from unbraid.data.imageset import ImageSet
from unbraid.methods.stage import Batch, batches_of
from unbraid.nn.backbones import Backbone, Features
from unbraid.nn.tables import CodeTable


class StyleClusters(nn.Module):
    assigned: Tensor

    def __init__(
        self, data: ImageSet, each: int, size: int, backbone: Backbone, view_size: int
    ) -> None:
        super().__init__()
        self.data, self.each = data, each
        self.table = CodeTable(len(data.classes) * each, size)
        self.features = Features(backbone, view_size)
        self.register_buffer("assigned", torch.zeros(len(data), dtype=torch.int64))

    def forward(self, batch: Batch) -> Tensor:
        return self.table(self.assigned[batch.indices])

    @torch.no_grad()
    def find(self, encode: Callable[[Tensor], Tensor] | None, rows: NDArray[np.int64]) -> None:
        """By ImageNet features or, once there is one, by a trained style encoder's codes."""
        from sklearn.cluster import KMeans

        assert self.data.labels is not None
        device, labels = self.assigned.device, self.data.labels[rows]
        describe = encode or self.features
        points = np.concatenate(
            [describe(b.images).cpu() for b in batches_of(self.data, rows, device)]
        )
        for label, places in members(labels).items():
            count = min(self.each, len(np.unique(points[places], axis=0)))
            means = KMeans(count, n_init=1, random_state=0).fit(points[places])
            first = label * self.each
            self.assigned[rows[places]] = first + torch.tensor(means.labels_, device=device).long()
            if encode is not None:
                self.table.codes[first : first + count] = torch.tensor(means.cluster_centers_)
