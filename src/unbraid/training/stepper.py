"""One step of one stage: the only place that knows about devices, precision and `backward`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.data.imageset import ImageSet
from unbraid.hardware import training_type
from unbraid.methods.stage import Batch, Losses, Stage, Update
from unbraid.nn.rows import Draws
from unbraid.nn.tables import CodeTable
from unbraid.training.batches import BatchBuffer, Order, choose
from unbraid.training.config import Runtime
from unbraid.training.cores import Cores
from unbraid.training.optimisers import Adam, Easing
from unbraid.training.ranks import Ranks

StepLosses = tuple[list[str], Tensor]
EAGER_STEPS = 2


def derive_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


@dataclass(frozen=True)
class Executor:
    """Where and how steps are taken. None of it changes their result, beyond rounding."""

    device: torch.device
    runtime: Runtime = field(default_factory=Runtime)
    ranks: Ranks = field(default_factory=Ranks)
    cores: Cores | None = None
    """Those of a CPU that one process trains on."""
    splits: Mapping[str, int] = field(default_factory=dict)
    """For the stages that would not fit in memory, a larger `runtime.accumulate`."""

    @property
    def dtype(self) -> torch.dtype:
        return training_type(self.device, self.runtime.precision)

    def accumulation(self, stage: Stage) -> int:
        return self.splits.get(stage.name, self.runtime.accumulate)

    def largest_part(self, stage: Stage) -> int:
        return max(rows.stop - rows.start for runs in self.parts(stage) for rows in runs)

    def parts(self, stage: Stage) -> list[list[slice]]:
        """For each rank, the runs of a batch's rows that it takes one after another."""
        if stage.divisible:
            return self.ranks.parts(stage.batch_size, self.accumulation(stage))
        return [[slice(0, stage.batch_size)]] * self.ranks.count


class Stepper:
    def __init__(
        self,
        method: nn.Module,
        stage: Stage,
        data: ImageSet,
        steps: int,
        seed: int,
        on: Executor,
        easing: Easing = Easing(),  # noqa: B008 (immutable)
    ) -> None:
        self.stage, self.steps, self.seed = stage, steps, seed
        self.device, self.ranks, self.dtype = on.device, on.ranks, on.dtype
        self.tables = [module for module in method.modules() if isinstance(module, CodeTable)]
        self.order = Order(stage.epoch, stage.batch_size, seed)

        parts = on.parts(stage)
        loads = [runs[-1].stop - runs[0].start for runs in parts]
        self.parts, self.images_a_step = parts[on.ranks.number], sum(loads)
        self.buffers = [BatchBuffer(data, stage, r.stop - r.start, on.device) for r in self.parts]
        self.optimisers = {
            plan: Adam(plan, easing, on.device, on.ranks, loads, self.dtype)
            for plan in dict.fromkeys(update.optimiser for update in stage.updates)
        }
        self.losses = {
            update: torch.compile(update.loss, dynamic=False)
            if on.runtime.compile and not update.second_order
            else update.loss
            for update in stage.updates
        }
        self.graphs: dict[tuple[bool, ...], tuple[torch.cuda.CUDAGraph, StepLosses]] = {}
        self.eager_runs: Counter[tuple[bool, ...]] = Counter()
        graphed = on.device.type == "cuda" and on.runtime.cuda_graphs and on.ranks.count == 1
        self.stream = torch.cuda.Stream(on.device) if graphed else None

    def tensors(self) -> dict[str, Tensor]:
        """The optimisers' state, to save or to fill in place."""
        return {
            f"{index}.{name}": tensor
            for index, optimiser in enumerate(self.optimisers.values())
            for name, tensor in optimiser.tensors().items()
        }

    def begin(self, learned: Mapping[str, Tensor]) -> None:
        """Run the stage's hooks on the leader, and hand the others what they made of `learned`."""
        stage = self.stage
        if stage.on_start is None and stage.precompute is None:
            return
        if self.ranks.leads:
            self._seed(self.seed)
            if stage.on_start is not None:
                stage.on_start()
            if stage.precompute is not None:
                stage.precompute(stage.surveyed())
        self.ranks.follow(list(learned.values()))

    def run(self, step: int, progress: float | None = None) -> StepLosses:
        """Take the stage's step number `step`. The losses stay on the device, unread."""
        seed = derive_seed(self.seed, step)
        self._seed(seed)
        progress = (step + 0.5) / self.steps if progress is None else progress
        indices, mirrored = choose(self.stage, self.order[step], seed)
        due = tuple(step % update.every == 0 for update in self.stage.updates)
        for buffer, rows in zip(self.buffers, self.parts, strict=True):
            buffer.fill(indices[:, rows], mirrored[:, rows], progress)
        return self._compute(due) if self.stream is None else self._replay(due, self.stream)

    def _seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def _compute(self, due: tuple[bool, ...]) -> StepLosses:
        batches, reported = [buffer.batch() for buffer in self.buffers], Losses()
        for update, is_due in zip(self.stage.updates, due, strict=True):
            if is_due:
                reported |= self._update(update, batches)
        if self.stage.after_step is not None:
            self.stage.after_step()
        values = torch.stack(list(reported.values()))
        self.ranks.add_up([values])
        return list(reported), values

    def _update(self, update: Update, batches: list[Batch]) -> Losses:
        optimiser, draws = self.optimisers[update.optimiser], Draws(self.stage.batch_size)
        shares, halved = [], self.dtype != torch.float32
        for batch, rows in zip(batches, self.parts, strict=True):
            precision = torch.autocast(
                self.device.type, self.dtype if halved else None, halved, cache_enabled=False
            )
            with draws.for_rows(rows), precision:
                losses = self.losses[update](batch)
            values = torch.stack([loss.float() for loss in losses.values()])
            values = values * (len(batch.indices) / self.images_a_step)
            optimiser.accumulate(values.sum())
            shares.append(values.detach())
            for table in self.tables:
                table.lookups.clear()
        optimiser.step(batches[0].progress)
        return dict(zip(losses, sum(shares[1:], shares[0]), strict=True))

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
