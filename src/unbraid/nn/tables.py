"""Learned codes, one row an image or a class."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from unbraid.nn.linalg import group_means


class CodeTable(nn.Module):
    """A table whose gradient exists only for the rows that were looked up.

    A step therefore costs the same whatever the number of rows.
    """

    codes: Tensor

    def __init__(self, rows: int, size: int, spread: float = 0.05) -> None:
        super().__init__()
        self.register_buffer("codes", torch.empty(rows, size).uniform_(-spread, spread))
        self.lookups: list[tuple[Tensor, Tensor]] = []

    def take_class_means(self, codes: Tensor, labels: ArrayLike | None) -> None:
        """Start each class's row from the mean of its images' `codes`."""
        self.codes.copy_(group_means(codes, torch.as_tensor(labels, device=codes.device)))

    def forward(self, indices: Tensor) -> Tensor:
        """The rows, as a leaf tensor that the optimiser finds in `lookups`."""
        rows = self.codes[indices]
        if torch.is_grad_enabled():
            self.lookups.append((indices, rows.requires_grad_()))
        return rows
