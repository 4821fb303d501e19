"""Learned codes, one row an image or a class."""

import torch
from torch import Tensor, nn


def class_means(rows: Tensor, labels: Tensor) -> Tensor:
    """A row for each label up to the highest: the mean of its `rows`, or zeros."""
    counts = labels.bincount().clamp(min=1)
    return rows.new_zeros(len(counts), rows.shape[1]).index_add_(0, labels, rows) / counts[:, None]


class CodeTable(nn.Module):
    """A table whose gradient exists only for the rows that were looked up.

    A step therefore costs the same whatever the number of rows.
    """

    codes: Tensor

    def __init__(self, rows: int, size: int, spread: float = 0.05) -> None:
        super().__init__()
        self.register_buffer("codes", torch.empty(rows, size).uniform_(-spread, spread))
        self.lookups: list[tuple[Tensor, Tensor]] = []

    def forward(self, indices: Tensor) -> Tensor:
        """The rows, as a leaf tensor that the optimiser finds in `lookups`."""
        rows = self.codes[indices]
        if torch.is_grad_enabled():
            self.lookups.append((indices, rows.requires_grad_()))
        return rows
