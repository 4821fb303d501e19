"""The parts of `gpu.py`. Each runs in its worker, and returns its figures."""

import json
import shutil
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from speed import Case, forget_gpu_memory, hardware, pace

import unbraid
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.hardware import choose_device
from unbraid.nn.pretrained import MEGABYTES, VGG16, require_weights

TESTS = Path(__file__).resolve().parents[1] / "tests" / "gpu"
AS_IN_THE_DEMO = {"size": 64, "azimuths": 12, "elevations": (20,)}
MOST_UNSEEN = 12
Figures = dict[str, Any]


def set_up(options: Namespace, scratch: Path) -> Figures:
    """Draw the chairs, and fill a folder with every backbone's weights."""
    device = choose_device(options.device)
    write_chairs(scratch / "chairs", options.chairs, **AS_IN_THE_DEMO)
    unseen = min(options.chairs, MOST_UNSEEN)
    write_chairs(scratch / "unseen", unseen, first=options.chairs, **AS_IN_THE_DEMO)
    (scratch / "weights").mkdir()
    found = {"device": str(device), "hardware": hardware(device), "torch": str(torch.__version__)}
    return found | {name: _provide(name, scratch / "weights") for name in MEGABYTES}


def _provide(name: str, folder: Path) -> str:
    file = folder / f"{name}.safetensors"
    try:
        file.symlink_to(require_weights([name])[name].resolve())
    except unbraid.UnbraidError:
        save_file(_random_weights(name), file)
        return "random"
    return "pretrained"


def _random_weights(name: str) -> dict[str, torch.Tensor]:
    import timm
    from torchvision.models import vgg

    torch.manual_seed(0)
    if name != VGG16:
        return timm.create_model(name, num_classes=0).state_dict()
    layers = vgg.make_layers(vgg.cfgs["D"])  # Without the 120M weights of its classifier.
    for layer in layers:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return layers.state_dict(prefix="features.")


class _Tally:
    """A plugin for pytest."""

    def __init__(self) -> None:
        self.counts = {"passed": 0, "failed": 0, "skipped": 0}

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self.counts[report.outcome] += 1
        if report.failed:  # At once, since the time may be up before pytest's summary.
            print(report.longreprtext, flush=True)


def run_tests(options: Namespace, scratch: Path) -> Figures:
    import pytest

    threads, tally = torch.get_num_threads(), _Tally()
    words = [str(TESTS), "-v", "-k", options.tests, f"--basetemp={scratch / 'tests'}"]
    if pytest.main([*words, "-p", "no:cacheprovider"], [tally]):
        raise RuntimeError(f"The tests did not pass: {tally.counts}. See logs/tests.log.")
    torch.set_num_threads(threads)
    return {"GPU": "real" if torch.cuda.is_available() else "simulated"} | tally.counts


def time_step(options: Namespace, scratch: Path, name: str, way: str) -> Figures:
    device = choose_device(options.device)
    torch.compiler.reset()
    if device.type == "cuda":
        forget_gpu_memory()
    runtime = {"cuda_graphs": "graphs" in way, "compile": "compiled" in way}
    settings = [f"runtime.{key}={json.dumps(value)}" for key, value in runtime.items()]
    case = Case(name, scratch / "chairs", device, options.set + settings)
    seconds = pace(case.plain() if way == "baseline" else case.fast(), device, options.seconds)
    return {
        "batch": case.batch_size,
        "images a second": case.batch_size / seconds,
        "peak GB": torch.cuda.max_memory_allocated() / 1e9 if device.type == "cuda" else None,
    }


def train(options: Namespace, scratch: Path) -> Figures:
    """As the demo does, but for the preset. The scores and the grid are of unseen chairs."""
    method, preset = options.cases[0].split("/")
    run, unseen, start = scratch / "run", scratch / "unseen", time.perf_counter()
    model = unbraid.train(
        scratch / "chairs",
        run,
        method=method,
        preset=preset,
        size=64,
        minutes=options.train_minutes,
        device=options.device,
        set=["detail.share=0", *options.set],
        find=False,
    )
    seconds = round(time.perf_counter() - start, 1)
    weights = shutil.ignore_patterns("*.safetensors")
    shutil.copytree(run, options.out / "run", ignore=weights)
    first, *others = sorted(unseen.iterdir())
    styles = [chair / "az030_el20.png" for chair in others]
    unbraid.grid(model, content=first, style=styles, out=options.out / "grid.png")
    scores = unbraid.evaluate(model, unseen, metrics=["reconstruction_l1", "transfer_l1"])
    found = {"case": options.cases[0], "steps": model.steps, "seconds": seconds}
    return found | {name: round(score.value, 4) for name, score in scores.items()}
