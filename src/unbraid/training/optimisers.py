"""Adam for networks and row-wise Adam for code tables, behind one interface."""

import math

import torch
from torch import Tensor

from unbraid.methods.stage import Optimiser
from unbraid.nn.tables import CodeTable

_WARM_UP = 0.02
_ROW_BETAS = (0.5, 0.999)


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
    def step(self, factor: Tensor) -> None:
        lookups = [(at, rows.grad) for at, rows in self.table.lookups if rows.grad is not None]
        if not lookups:
            return
        indices = torch.cat([at for at, _ in lookups])
        # A row that was looked up twice gets its gradients' sum. `unique` would stall a GPU.
        same = (indices[:, None] == indices).float()
        gradient = same @ torch.cat([gradient for _, gradient in lookups])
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

    def __init__(self, plan: Optimiser, device: torch.device) -> None:
        self.plan = plan
        self.tables = [
            RowAdam(module, rate)
            for module, rate in plan.rates.items()
            if isinstance(module, CodeTable)
        ]
        groups = [
            {"params": parameters, "peak": rate, "lr": torch.tensor(rate, device=device)}
            for module, rate in plan.rates.items()
            if (parameters := [p for p in module.parameters() if p.requires_grad])
        ]
        self.dense = torch.optim.Adam(
            groups, betas=plan.betas, fused=device.type != "mps", capturable=device.type == "cuda"
        )
        self.parameters = [p for group in self.dense.param_groups for p in group["params"]]
        for parameter in self.parameters:
            self.dense.state[parameter] = {
                "step": torch.zeros((), device=device if device.type == "cuda" else "cpu"),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }

    def tensors(self) -> dict[str, Tensor]:
        states = [self.dense.state[p] for p in self.parameters] + [t.state for t in self.tables]
        return {
            f"{index}.{name}": tensor
            for index, state in enumerate(states)
            for name, tensor in state.items()
        }

    def minimise(self, loss: Tensor, progress: Tensor) -> None:
        rows = [rows for table in self.tables for _, rows in table.table.lookups]
        loss.backward(inputs=[*self.parameters, *rows])
        factor = rate_factor(progress, self.plan.final_share)
        for group in self.dense.param_groups:
            group["lr"].copy_(group["peak"] * factor)
        self.dense.step()
        self.dense.zero_grad()
        for table in self.tables:
            table.step(factor)


def rate_factor(progress: Tensor, final_share: float) -> Tensor:
    """A short linear warm-up, and a cosine from 1 to `final_share`."""
    cosine = final_share + (1 - final_share) * (1 + torch.cos(math.pi * progress)) / 2
    return cosine * (progress / _WARM_UP).clamp(max=1)
