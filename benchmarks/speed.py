"""Time a training step of the `codes` stage beside the ordinary way of writing it, and inference.

    python benchmarks/speed.py [METHOD/PRESET...] [--device D] [--seconds S] [--set KEY=VALUE]...

All is at 64 px. Run nothing else meanwhile.
"""

import argparse
import gc
import itertools
import math
import multiprocessing
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from baseline import PlainTrainer, make_plain
from measuring import processor
from torch.utils.flop_counter import FlopCounterMode

import unbraid
from unbraid.console import console
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.hardware import choose_device, keep_freed_memory, matrix_rate, place, training_type
from unbraid.methods.stage import Stage
from unbraid.training.batches import BatchBuffer, Order, choose
from unbraid.training.model_run import build
from unbraid.training.optimisers import RowAdam
from unbraid.training.options import gather, resolve
from unbraid.training.stepper import EAGER_STEPS, Executor, Stepper

CASES = ["lord/small", "dismo/small", "overlord/small", "lord/paper", "overlord/paper"]
LARGEST_CPU_BATCH = {"base": 16, "paper": 16}
STEPS, R1_EVERY = 10**6, 16


def pace(run: Callable[[int], object], device: torch.device, seconds: float) -> float:
    """Seconds a call, after those that warm up."""
    wait, on_cpu = torch.get_device_module(device).synchronize, device.type == "cpu"
    for step in range(1 if on_cpu else R1_EVERY * EAGER_STEPS + 2):
        run(step)
    wait()
    start = time.perf_counter()
    for count in itertools.count(1):
        run(count)
        if on_cpu or count % R1_EVERY == 0:
            wait()  # Or the host would queue far more work than the time allows.
            if time.perf_counter() - start > seconds:
                break
    return (time.perf_counter() - start) / count


def clocked(spent: Counter[str], name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, but one that adds the host's time in it to `spent`."""

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        spent[name] += time.perf_counter() - start
        return result

    return timed


def codes_stage(method: Any) -> Stage:
    stages = method.stages(dict.fromkeys(method.settings.shares(), STEPS), warm=False)
    return next(stage for stage in stages if stage.name == "codes")


class Case:
    """The `codes` stage of METHOD/PRESET. `fast` and `plain` give a function that takes a step."""

    def __init__(self, case: str, data: Path, device: torch.device, settings: list[str]) -> None:
        name, preset = case.split("/")
        flags = {"method": name, "preset": preset, "size": 64, "find": False}
        self.request, dataset = resolve(data, gather(flags, None, settings), device)
        self.images, self.device = dataset.train, device
        self.method = build(self.request, self.images)
        self.batch_size = codes_stage(self.method).batch_size
        if device.type == "cpu":
            self.batch_size = min(self.batch_size, LARGEST_CPU_BATCH.get(preset, 64))

    def fast(self) -> Callable[[int], object]:
        keep_freed_memory()
        stage = replace(codes_stage(place(self.method, self.device)), batch_size=self.batch_size)
        on = Executor(self.device, self.request.runtime)
        return Stepper(self.method, stage, self.images, STEPS, 0, on).run

    def plain(self) -> Callable[[int], object]:
        stage = codes_stage(make_plain(self.method).to(self.device))
        trainer, order = PlainTrainer(stage), Order(stage.epoch, self.batch_size, 0)
        buffer = BatchBuffer(self.images, stage, self.batch_size, self.device)

        def run(step: int) -> None:
            buffer.fill(*choose(stage, order[step], step), 0.5)
            batch = buffer.batch()
            trainer.run(step, replace(batch, images=batch.images.contiguous()))

        return run

    def operations(self) -> float:
        """The arithmetic of a step's convolutions and matrix products, counted without doing it."""
        stage, total = codes_stage(build(self.request, self.images).to("meta")), 0.0
        batch = BatchBuffer(self.images, stage, self.batch_size, torch.device("meta")).batch()
        for update in stage.updates:
            with FlopCounterMode(display=False) as counter:
                sum(update.loss(batch).values()).backward()
            total += counter.get_total_flops() / update.every
        return total


def measure(name: str, fast: bool, data: Path, options: argparse.Namespace) -> dict[str, float]:
    device, spent = choose_device(options.device), Counter[str]()
    case = Case(name, data, device, options.set)
    run = case.fast() if fast else case.plain()
    if fast and device.type == "cpu":  # A GPU's host only queues work.
        for owner, part in [(BatchBuffer, "fill"), (BatchBuffer, "batch"), (RowAdam, "step")]:
            setattr(owner, part, clocked(spent, "data", getattr(owner, part)))
        run = clocked(spent, "run", run)
    seconds = pace(run, device, options.seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (sys.platform == "darwin" or 1024)
    found = {
        "batch": case.batch_size,
        "speed": case.batch_size / seconds,
        "memory": (torch.cuda.max_memory_allocated() if device.type == "cuda" else peak) / 1e9,
        "data": spent["data"] / spent["run"] if spent else math.nan,
    }
    if fast:
        kind = training_type(device, case.request.runtime.precision)
        found["share"] = case.operations() / seconds / matrix_rate(device, kind)
    return found


def inference(name: str, data: Path, options: argparse.Namespace) -> list[float]:
    """Translations a second pair by pair and in one style, and the milliseconds of a single one."""
    run = data.parent / name
    console.quiet = True
    model = unbraid.train(data, run, method=name, preset="small", steps=5, device=options.device)
    images = torch.rand(257, 3, 64, 64)

    def seconds(content: torch.Tensor, style: torch.Tensor) -> float:
        return pace(
            lambda _: model.translate(content, style, detail=False),
            model.device,
            options.seconds / 4,
        )

    pairs, one_style = seconds(images[:256], images[1:]), seconds(images[:256], images[256:])
    return [256 / pairs, 256 / one_style, 1000 * seconds(images[:1], images[1:2])]


def forget_gpu_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def hardware(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else processor()


def alone(device: torch.device, function: Callable[..., Any], *arguments: Any) -> Any:
    if device.type == "cuda":  # Its peak memory can be reset, and a process takes long to start.
        forget_gpu_memory()
        return function(*arguments)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    device = choose_device(options.device)
    kind = training_type(device, gather({}, None, options.set).get("runtime.precision", "auto"))
    print(hardware(device))
    print(f"Matrix product in {kind}: ", end="")
    print(f"{alone(device, matrix_rate, device, kind) / 1e9:,.0f} GFLOP/s\n")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "chairs"
        write_chairs(data, 16, azimuths=8)
        print(
            "| Step | Batch | Images a second | Baseline | Ratio | Peak GB | Baseline | "
            "Share of the matrix rate | Data and codes |\n" + "| --- " * 9 + "|"
        )
        for case in options.cases:
            ours, plain = (
                alone(device, measure, case, fast, data, options) for fast in (True, False)
            )
            print(
                f"| {case} | {ours['batch']} | {ours['speed']:,.4g} | {plain['speed']:,.4g} "
                f"| {ours['speed'] / plain['speed']:.2f} | {ours['memory']:.1f} "
                f"| {plain['memory']:.1f} | {ours['share']:.0%} | {ours['data']:.1%} |",
                flush=True,
            )
        print("\n| Translating | Pairs a second | In one style | One pair (ms) |")
        print("| --- " * 4 + "|")
        for name in (case.split("/")[0] for case in options.cases if case.endswith("/small")):
            pairs, one_style, single = alone(device, inference, name, data, options)
            print(f"| {name}/small | {pairs:,.0f} | {one_style:,.0f} | {single:.1f} |", flush=True)


if __name__ == "__main__":
    main()
