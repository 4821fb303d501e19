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
from unbraid.hardware import choose_device, keep_freed_memory, place, uses_bf16
from unbraid.training.batches import BatchBuffer, Order, choose
from unbraid.training.model_run import build
from unbraid.training.optimisers import RowAdam
from unbraid.training.options import gather, resolve
from unbraid.training.stepper import EAGER_STEPS, Executor, Stepper

CASES = ["lord/small", "dismo/small", "overlord/small", "lord/paper", "overlord/paper"]
LARGEST_CPU_BATCH = {"small": 64, "base": 16, "paper": 16}


def pace(run: Callable[[int], object], device: torch.device, seconds: float) -> float:
    """Seconds a call, after those that warm up."""
    wait = torch.get_device_module(device).synchronize
    for step in range(1 if device.type == "cpu" else 16 * EAGER_STEPS + 2):
        run(step)
    wait()
    start = time.perf_counter()
    for count in itertools.count(1):
        run(count)
        if time.perf_counter() - start > seconds:
            break
    wait()
    return (time.perf_counter() - start) / count


def matrix_rate(device: torch.device, bf16: bool) -> float:
    side, kind = 2048 if device.type == "cpu" else 8192, torch.bfloat16 if bf16 else torch.float32
    matrix = torch.randn(side, side, device=device, dtype=kind)
    return 2 * side**3 / min(pace(lambda _: matrix @ matrix, device, 0.3) for _ in range(4))


def clocked(spent: Counter[str], owner: type, name: str) -> None:
    """Add the host's time in a method to `spent`."""
    original = getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = original(*arguments)
        spent[name] += time.perf_counter() - start
        return result

    setattr(owner, name, timed)


def measure(case: str, fast: bool, data: Path, options: argparse.Namespace) -> dict[str, float]:
    device, (name, preset) = choose_device(options.device), case.split("/")
    given = gather({"method": name, "preset": preset, "size": 64}, None, options.set)
    request, dataset = resolve(data, given, device)
    images, method = dataset.train, build(request, dataset.train)
    method = place(method, device) if fast else make_plain(method).to(device)
    steps = dict.fromkeys(request.method_settings().shares(), 10**6)
    stage = next(stage for stage in method.stages(steps, warm=False) if stage.name == "codes")
    if device.type == "cpu":
        stage = replace(stage, batch_size=min(stage.batch_size, LARGEST_CPU_BATCH[preset]))
    found: dict[str, float] = {"batch": stage.batch_size}

    if fast:
        keep_freed_memory()
        on, spent = Executor(device, request.runtime), Counter[str]()
        stepper = Stepper(method, stage, images, 10**6, 0, on)
        parts = [(BatchBuffer, "fill"), (BatchBuffer, "batch"), (RowAdam, "step"), (Stepper, "run")]
        for owner, part in parts if device.type == "cpu" else ():  # A GPU's host only queues work.
            clocked(spent, owner, part)
        seconds = pace(stepper.run, device, options.seconds)
        found["data"] = spent.total() / spent["run"] - 1 if spent else math.nan
    else:
        trainer, order = PlainTrainer(stage), Order(stage.epoch, stage.batch_size, 0)
        buffer = BatchBuffer(images, stage, stage.batch_size, device)

        def run(step: int) -> None:
            buffer.fill(*choose(stage, order[step], step), 0.5)
            batch = buffer.batch()
            trainer.run(step, replace(batch, images=batch.images.contiguous()))

        seconds = pace(run, device, options.seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (sys.platform == "darwin" or 1024)
    found["memory"] = (torch.cuda.max_memory_allocated() if device.type == "cuda" else peak) / 1e9
    found["speed"] = stage.batch_size / seconds
    if fast:
        found["share"] = operations(request, images, stage.batch_size) / seconds
        found["share"] /= matrix_rate(device, on.bf16)
    return found


def operations(request: Any, images: Any, batch_size: int) -> float:
    """The arithmetic of a step's convolutions and matrix products, counted without doing it."""
    method, total = build(request, images).to("meta"), 0.0
    steps = dict.fromkeys(request.method_settings().shares(), 10**6)
    stage = next(stage for stage in method.stages(steps, warm=False) if stage.name == "codes")
    batch = BatchBuffer(images, stage, batch_size, torch.device("meta")).batch()
    for update in stage.updates:
        with FlopCounterMode(display=False) as counter:
            sum(update.loss(batch).values()).backward()
        total += counter.get_total_flops() / update.every
    return total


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


def alone(device: torch.device, function: Callable[..., Any], *arguments: Any) -> Any:
    if device.type == "cuda":  # Its peak memory can be reset, and a process takes long to start.
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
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
    bf16 = uses_bf16(device, gather({}, None, options.set).get("runtime.precision", "auto"))
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else processor())
    print(f"Matrix product in {'bf16' if bf16 else 'fp32'}: ", end="")
    print(f"{alone(device, matrix_rate, device, bf16) / 1e9:,.0f} GFLOP/s\n")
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
