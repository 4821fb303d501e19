"""One step of one stage: the only place that knows about devices, precision and `backward`."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.data.imageset import ImageSet
from unbraid.hardware import uses_bf16
from unbraid.methods.stage import Stage
from unbraid.nn.tables import CodeTable
from unbraid.training.batches import BatchBuffer, Order
from unbraid.training.config import Runtime
from unbraid.training.optimisers import Adam

StepLosses = tuple[list[str], Tensor]
EAGER_STEPS = 2


def derive_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class Stepper:
    def __init__(
        self,
        method: nn.Module,
        stage: Stage,
        data: ImageSet,
        steps: int,
        seed: int,
        device: torch.device,
        runtime: Runtime,
    ) -> None:
        self.stage, self.steps, self.seed, self.device = stage, steps, seed, device
        self.bf16 = uses_bf16(device, runtime.precision)
        self.tables = [module for module in method.modules() if isinstance(module, CodeTable)]
        self.order = Order(stage.epoch, stage.batch_size, seed)
        self.buffer = BatchBuffer(data, stage.batch_size, device)
        plans = dict.fromkeys(update.optimiser for update in stage.updates)
        self.optimisers = {plan: Adam(plan, device) for plan in plans}
        self.graphs: dict[tuple[bool, ...], tuple[torch.cuda.CUDAGraph, StepLosses]] = {}
        self.eager_runs: Counter[tuple[bool, ...]] = Counter()
        graphed = device.type == "cuda" and runtime.cuda_graphs
        self.stream = torch.cuda.Stream(device) if graphed else None

    def tensors(self) -> dict[str, Tensor]:
        """The optimisers' state, to save or to fill in place."""
        return {
            f"{index}.{name}": tensor
            for index, optimiser in enumerate(self.optimisers.values())
            for name, tensor in optimiser.tensors().items()
        }

    def run(self, step: int) -> StepLosses:
        """Take the stage's step number `step`. The losses stay on the device, unread."""
        self._seed(derive_seed(self.seed, step))
        self.buffer.fill(self.order[step], (step + 0.5) / self.steps)
        due = tuple(step % update.every == 0 for update in self.stage.updates)
        return self._compute(due) if self.stream is None else self._replay(due, self.stream)

    def _seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def _compute(self, due: tuple[bool, ...]) -> StepLosses:
        batch, reported = self.buffer.batch(), dict[str, Tensor]()
        for update, is_due in zip(self.stage.updates, due, strict=True):
            if not is_due:
                continue
            with torch.autocast(self.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
                losses = {name: loss.float() for name, loss in update.loss(batch).items()}
            total = torch.stack(list(losses.values())).sum()
            self.optimisers[update.optimiser].minimise(total, batch.progress)
            for table in self.tables:
                table.lookups.clear()
            reported |= losses
        if self.stage.after_step is not None:
            self.stage.after_step()
        return list(reported), torch.stack(list(reported.values())).detach()

    def _replay(self, due: tuple[bool, ...], stream: torch.cuda.Stream) -> StepLosses:
        """Launching a step's kernels one by one takes longer than running them, so each set of
        updates is recorded as a CUDA graph, after a few eager steps have warmed it up."""
        if self.eager_runs[due] < EAGER_STEPS:
            self.eager_runs[due] += 1
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                losses = self._compute(due)
            stream.synchronize()
            return losses
        if due not in self.graphs:
            # The graphs run one at a time and pass nothing on, so they can share their memory.
            pool = next((graph.pool() for graph, _ in self.graphs.values()), None)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=pool, stream=stream):
                self.graphs[due] = graph, self._compute(due)
        graph, (names, values) = self.graphs[due]
        graph.replay()
        return names, values.clone()
