"""Principal components, ridge regression, group means and k-means, on N x D tensors."""

import torch
from torch import Tensor
from torch.nn import functional as F

_MOST_COMPONENTS = 24


def pca(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Of centred rows: the variances, rising, and their axes as columns. Both are double."""
    return torch.linalg.eigh((rows.T @ rows).double() / len(rows))


def whitening(rows: Tensor, count: int, strength: float) -> Tensor:
    """The leading principal axes, scaled so that at a `strength` of 1 all have one deviation."""
    variances, axes = pca(rows)
    variances = variances.clamp(min=1e-6 * variances.max().item() + 1e-30)
    return (axes / variances ** (strength / 2))[:, -count:].float()


def above_floor(rows: Tensor, floor: float) -> Tensor:
    """Projects centred rows onto the axes whose deviation reaches `floor`, or a third of the
    largest, so that something is always kept."""
    variances, axes = pca(rows)
    axes = axes[:, variances >= (variances[-1] / 9).clamp(max=floor**2)].float()
    return axes @ axes.T


def main_components(rows: Tensor, size: int) -> Tensor:
    """Of centred rows, padded with zeros to `size`. The first has deviation 1."""
    variances, axes = pca(rows)
    codes = rows @ axes.flip(1)[:, : min(size, _MOST_COMPONENTS)].float()
    return F.pad(codes / (variances[-1].float().sqrt() + 1e-6), (0, size - codes.shape[1]))


def leading_components(rows: Tensor, count: int) -> Tensor:
    """A projection from the Gram matrix, for rows of thousands of columns. The first component
    gets deviation 1, and weaker ones less than their share, since they are the less sure."""
    variances, vectors = torch.linalg.eigh(rows @ rows.T)
    variances, vectors = variances.flip(0)[:count].clamp(min=0), vectors.flip(1)[:, :count]
    scales = (variances * len(rows)).sqrt() / (variances[:1] + 1e-9)
    projection = rows.T @ vectors * scales / (variances.sqrt() + 1e-9)
    return F.pad(projection, (0, count - projection.shape[1]))


def ridge(rows: Tensor, targets: Tensor, shrinkage: float) -> Tensor:
    """The regression's weights. `shrinkage` is a share of the columns' mean variance."""
    return torch.linalg.solve(
        _shrunk(rows.T @ rows, shrinkage), (rows.T @ targets).double()
    ).float()


def discriminant_axes(rows: Tensor, pairs: Tensor, shrinkage: float) -> Tensor:
    """Fisher's LDA: the axes on which rows differ most, against how much each does from its K
    `pairs`. The best comes first."""
    steps = (rows[:, None] - rows[pairs]).flatten(0, 1)
    within, total = (part.T @ part / len(part) for part in (steps, rows))
    whiten = torch.linalg.cholesky(_shrunk(within, shrinkage)).inverse().T
    axes = whiten @ torch.linalg.eigh(whiten.T @ total.double() @ whiten).eigenvectors.flip(1)
    return axes.float()


def _shrunk(moments: Tensor, share: float) -> Tensor:
    return moments.double() + (share * moments.diagonal().mean() + 1e-9) * torch.eye(len(moments))


def group_means(rows: Tensor, groups: Tensor) -> Tensor:
    """A row for each group up to the highest: the mean of its `rows`, or zeros."""
    counts = groups.bincount().clamp(min=1)
    return rows.new_zeros(len(counts), rows.shape[1]).index_add_(0, groups, rows) / counts[:, None]


def centre_groups(rows: Tensor, groups: Tensor) -> Tensor:
    """Each row, less the mean of its group."""
    return rows - group_means(rows, groups)[groups]


def k_means(rows: Tensor, count: int, iterations: int) -> Tensor:
    """Each row's cluster. It starts from random rows, so each call cuts differently."""
    groups = torch.cdist(rows, rows[torch.randperm(len(rows))[:count]]).argmin(1)
    for _ in range(iterations):
        groups = torch.cdist(rows, group_means(rows, groups)).argmin(1)
    return groups
