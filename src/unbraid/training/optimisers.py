"""Adam or Muon for networks, and row-wise Adam for code tables, behind one interface."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid.methods.stage import Optimiser
from unbraid.nn.tables import CodeTable
from unbraid.training.muon import Muon, suits
from unbraid.training.ranks import Ranks

_WARM_UP = 0.02
_ROW_BETAS = (0.5, 0.999)
_FIRST_SCALE, _MOST_SCALE, _SCALE_GROWTH = 2.0**14, 2.0**24, 2 ** (1 / 500)


@dataclass(frozen=True)
class Easing:
    """How much of its own rates a stage takes."""

    networks: float = 1.0
    tables: float = 1.0
    warm_up: float = _WARM_UP
    """The share of the stage over which they rise from zero."""


class RowAdam:
    """Adam that moves, and counts steps for, only the rows that a step looked up.

    A row has one second moment, so it moves along its gradient. One for each dimension would also
    fill the directions that the generator ignores, with noise that encoders cannot predict.
    """

    def __init__(self, table: CodeTable, rate: float) -> None:
        self.table, self.rate = table, rate
        self.state = {
            "step": torch.zeros_like(table.codes[:, :1]),
            "exp_avg": torch.zeros_like(table.codes),
            "exp_avg_sq": torch.zeros_like(table.codes[:, :1]),
        }

    @torch.no_grad()
    def step(self, indices: Tensor, gradients: Tensor, factor: Tensor) -> None:
        # A row that was looked up twice gets its gradients' sum. `unique` would stall a GPU.
        same = (indices[:, None] == indices).float()
        gradient = same @ gradients
        beta1, beta2 = _ROW_BETAS
        steps = self.state["step"][indices] + 1
        mean = self.state["exp_avg"][indices].lerp(gradient, 1 - beta1)
        power = gradient.square().mean(1, keepdim=True)
        square = self.state["exp_avg_sq"][indices].lerp(power, 1 - beta2)
        direction = mean / (1 - beta1**steps) / ((square / (1 - beta2**steps)).sqrt() + 1e-12)
        codes = self.table.codes[indices] - self.rate * factor * direction
        first = same.argmax(1)  # Repeated rows write the very same bits, in whatever order.
        targets = (*self.state.values(), self.table.codes)
        for target, values in zip(targets, (steps, mean, square, codes), strict=True):
            target[indices] = values[first]


class Adam:
    """Carries out an `Optimiser`. All its state exists from the start, as plain tensors."""

    def __init__(
        self,
        plan: Optimiser,
        easing: Easing,
        device: torch.device,
        ranks: Ranks,
        loads: Sequence[int],
        dtype: torch.dtype = torch.float32,
    ) -> None:
        """`loads` are the images that each rank takes in a step. `dtype` is that of the losses."""
        scaled = dtype == torch.float16
        self.scale = torch.full((), _FIRST_SCALE, device=device) if scaled else None
        self.plan, self.easing, self.ranks, self.loads = plan, easing, ranks, loads
        self.tables = [
            RowAdam(module, rate * easing.tables)
            for module, rate in plan.rates.items()
            if isinstance(module, CodeTable)
        ]
        self.touched: list[list[tuple[Tensor, Tensor]]] = [[] for _ in self.tables]
        rates = {p: rate for net, rate in plan.rates.items() for p in net.parameters()}
        self.parameters = [parameter for parameter in rates if parameter.requires_grad]
        self.muons = {
            weight: Muon(weight, plan.muon * rates[weight], dtype == torch.bfloat16)
            for weight in self.parameters
            if plan.muon and suits(weight)
        }
        rates_on = device if device.type == "cuda" else "cpu"  # A graph must read them there.
        groups = [
            {"params": parameters, "peak": rate, "lr": torch.tensor(rate, device=rates_on)}
            for module, rate in plan.rates.items()
            if (
                parameters := [
                    p for p in module.parameters() if p.requires_grad and p not in self.muons
                ]
            )
        ]
        self.dense = torch.optim.Adam(
            groups, betas=plan.betas, fused=True, capturable=device.type == "cuda"
        )
        for parameter in (p for group in self.dense.param_groups for p in group["params"]):
            self.dense.state[parameter] = {
                "step": torch.zeros((), device=device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }

    def tensors(self) -> dict[str, Tensor]:
        states = [
            self.muons[p].state if p in self.muons else self.dense.state[p] for p in self.parameters
        ]
        states += [table.state for table in self.tables]
        return {
            f"{index}.{name}": tensor
            for index, state in enumerate(states)
            for name, tensor in state.items()
        }

    def accumulate(self, loss: Tensor) -> None:
        lookups = [table.table.lookups for table in self.tables]
        loss = loss if self.scale is None else loss * self.scale
        loss.backward(inputs=[*self.parameters, *(rows for some in lookups for _, rows in some)])
        for touched, some in zip(self.touched, lookups, strict=True):
            touched += [(indices, rows.grad) for indices, rows in some if rows.grad is not None]

    def step(self, progress: Tensor) -> None:
        """Move along the gradients that all ranks have accumulated."""
        dense = [p.grad for p in self.parameters if p.grad is not None]
        self.ranks.add_up(dense)
        rows = [
            (table, *self._of_all_ranks(*map(torch.cat, zip(*touched, strict=True))))
            for table, touched in zip(self.tables, self.touched, strict=True)
            if touched
        ]
        factor = rate_factor(progress, self.plan.final_share, self.easing.warm_up)
        for group in self.dense.param_groups:
            group["lr"].copy_(group["peak"] * self.easing.networks * factor)
        if self.scale is not None:
            finite = self._unscale(self.scale, [*dense, *(gradient for *_, gradient in rows)])
            self.dense.found_inf = 1 - finite  # type: ignore[attr-defined]
            factor = factor * finite
        self.dense.step()
        self.dense.zero_grad()
        for muon in self.muons.values():
            muon.step(self.easing.networks * factor)
        for table, indices, gradient in rows:
            table.step(indices, gradient, factor)
        self.touched = [[] for _ in self.tables]

    @staticmethod
    def _unscale(scale: Tensor, gradients: list[Tensor]) -> Tensor:
        """1, or 0 if a gradient overflowed: then the step is skipped, and the scale halved."""
        finite = torch.stack([gradient.sum() for gradient in gradients]).sum().isfinite()
        for gradient in gradients:
            gradient.div_(scale).masked_fill_(~finite, 0)
        scale.mul_(torch.where(finite, _SCALE_GROWTH, 0.5)).clamp_(1, _MOST_SCALE)
        return finite.float()

    def _of_all_ranks(self, indices: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """Only the rows touched are exchanged. A rank with fewer repeats one, with no gradient."""
        missing = len(indices) * max(self.loads) // self.loads[self.ranks.number] - len(indices)
        if missing:
            indices = torch.cat([indices, indices[:1].expand(missing)])
            gradients = torch.cat([gradients, gradients.new_zeros(missing, gradients.shape[1])])
        return self.ranks.gather(indices), self.ranks.gather(gradients)


def rate_factor(progress: Tensor, final_share: float, warm_up: float = _WARM_UP) -> Tensor:
    """A short linear warm-up, and a cosine from 1 to `final_share`."""
    cosine = final_share + (1 - final_share) * (1 + torch.cos(math.pi * progress)) / 2
    return cosine * (progress / warm_up).clamp(max=1)
