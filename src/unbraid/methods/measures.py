"""Linear maps from images' descriptions to a few directions in which to compare them."""

from collections.abc import Callable

import torch
from torch import Tensor

_LEAST_SPREAD, _RIDGE, _SHRINKAGE = 1e-2, 0.3, 0.1


def reducer(parts: list[Tensor], count: int) -> Callable[[list[Tensor]], Tensor]:
    """Onto the main components of the parts, which count equally."""
    means = [part.mean(0) for part in parts]
    spreads = [part.var(0, correction=0).sum().sqrt().clamp(min=_LEAST_SPREAD) for part in parts]

    def joined(parts: list[Tensor]) -> Tensor:
        return torch.cat([(p - m) / s for p, m, s in zip(parts, means, spreads, strict=True)], 1)

    rows = joined(parts)
    axes = torch.svd_lowrank(rows, min(count + 16, *rows.shape), niter=4)[2][:, :count]
    return lambda parts: joined(parts) @ axes


def main_axes(rows: Tensor, count: int, evenness: float) -> Tensor:
    """Principal axes, scaled so that at an `evenness` of 1 all components have one deviation."""
    variances, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    variances = variances.clamp(min=1e-6 * variances.max().item() + 1e-30)
    return (axes / variances ** (evenness / 2))[:, -count:].float()


def regression(rows: Tensor, targets: Tensor) -> Tensor:
    """The ridge regression's weights."""
    return torch.linalg.solve(_shrunk(rows.T @ rows, _RIDGE), (rows.T @ targets).double()).float()


def _shrunk(moments: Tensor, share: float) -> Tensor:
    return moments.double() + (share * moments.diagonal().mean() + 1e-9) * torch.eye(len(moments))


def shared_axes(look: Tensor, pairs: Tensor) -> Tensor:
    """Directions in which images differ most against how much pairs do, as in Fisher's LDA."""
    steps = (look[:, None] - look[pairs]).flatten(0, 1)
    within, total = (rows.T @ rows / len(rows) for rows in (steps, look))
    whiten = torch.linalg.cholesky(_shrunk(within, _SHRINKAGE)).inverse().T
    axes = whiten @ torch.linalg.eigh(whiten.T @ total.double() @ whiten).eigenvectors.flip(1)
    return axes.float()
