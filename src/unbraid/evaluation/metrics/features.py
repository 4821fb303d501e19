"""Features of images under a pretrained network."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet, to_bytes, to_float
from unbraid.evaluation.metrics.lpips import imagenet_input
from unbraid.evaluation.metrics.sampling import batches
from unbraid.evaluation.metrics.score import Array
from unbraid.hardware import place
from unbraid.nn.pretrained import DINOV2, INCEPTION, load_backbone
from unbraid.sizes import Size, sides


class Features:
    """Always in float32, so that a score does not depend on the processor."""

    def __init__(self, name: str, size: Size, device: torch.device | str = "cpu") -> None:
        """`size` is that of the images to come."""
        self.side = 299 if name == INCEPTION else 112 if min(sides(size)) <= 112 else 224
        self.backbone = f"timm/{name} at {self.side} px"
        self.device = device
        options = {"img_size": self.side} if name == DINOV2 else {}
        self.network = place(load_backbone(name, **options), device)
        self._known: dict[int, Array] = {}

    @torch.no_grad()
    def __call__(self, images: Iterable[Tensor]) -> Array:
        """One row an image of the batches, which are first rounded to 8 bits, as in a file."""
        rows = []
        for batch in images:
            for part in to_float(to_bytes(batch)).split(8):
                resized = F.interpolate(
                    part.to(self.device),
                    size=(self.side, self.side),
                    mode="bilinear",
                    antialias=max(part.shape[2:]) > self.side,
                )
                rows.append(self.network(imagenet_input(resized)).cpu().numpy())
        return np.concatenate(rows)

    def of(self, images: ImageSet, rows: Array) -> Array:
        """Features of real images, remembered for other metrics and other models."""
        hashes = images.hashes[rows].tolist()
        new = {key: row for key, row in zip(hashes, rows, strict=True) if key not in self._known}
        if new:
            todo = np.array(list(new.values()))
            found = self(images.images(todo[part]) for part in batches(len(todo), images.size))
            self._known.update(zip(new, found, strict=True))
        return np.stack([self._known[key] for key in hashes])
