import json
import math
import os
import subprocess
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import gpu
import gpu_parts
import pytest
from PIL import Image
from simulated_gpu import simulated_gpu
from worker import Worker

from unbraid.nn.pretrained import DINOV2, INCEPTION, RESNET18, VGG16, require_weights

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses process groups")


def test_it_runs_small_on_a_cpu_with_some_weights_missing(tmp_path):
    for name, path in require_weights([DINOV2, INCEPTION, RESNET18]).items():
        (tmp_path / f"{name}.safetensors").symlink_to(path)
    small = "lord/tiny --device cpu --chairs 3 --seconds 0.01 --train-minutes 0.01 --no-compile"
    perceptual = "--set loss.backbone=vgg16 --set loss.depth=1"
    ended = subprocess.run(
        [sys.executable, gpu.__file__, *f"{small} {perceptual} --tests replay".split()],
        cwd=tmp_path,
        env=os.environ | {"UNBRAID_WEIGHTS": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    out = tmp_path / "gpu-benchmark"
    figures = {
        n: one["result"] for n, one in json.loads((out / "figures.json").read_text()).items()
    }
    assert list(figures) == ["set-up", "tests", "training", "lord/tiny baseline", "lord/tiny eager"]
    assert (figures["set-up"][VGG16], figures["set-up"][RESNET18]) == ("random", "pretrained")
    assert figures["tests"]["passed"] == 1 and figures["training"]["transfer_ratio"] > 0
    plain, ours = (figures[f"lord/tiny {way}"]["images a second"] for way in ("baseline", "eager"))
    assert f"| {ours:,.1f} ({ours / plain:.2f}) |" in (out / "report.md").read_text()
    assert Image.open(out / "grid.png").width > 12 * 64


@pytest.mark.parametrize("way", ["baseline", "graphs"])
def test_a_step_is_timed_on_a_gpu(way, chairs):
    options = Namespace(device="cuda", seconds=0, set=["size=8", "runtime.precision=fp32"])
    with simulated_gpu():
        assert gpu_parts.time_step(options, chairs.parent, "lord/tiny", way)["batch"] == 8


def test_a_part_that_fails_dies_or_hangs_does_not_stop_the_next(tmp_path):
    def outcome(function, argument, limit=600):
        worker.start(function, argument, limit=limit, log=tmp_path / "log")
        return worker.finish()

    with closing(Worker(math.inf)) as worker:
        assert outcome("math:sqrt", -1)["error"].startswith("ValueError")
        assert "Traceback" in (tmp_path / "log").read_text()
        assert "died" in outcome("os:_exit", 1)["error"]
        assert "stopped" in outcome("time:sleep", 600, limit=0.01)["error"]
        assert outcome("math:sqrt", 4)["result"] == 2
        worker.deadline = 0
        assert "No time" in outcome("math:sqrt", 4)["error"]


def test_failures_are_reported_beside_the_figures(tmp_path):
    benchmark = gpu.Benchmark(Namespace(out=tmp_path, minutes=0, cases=["a/b"]), Path())
    speeds = {"baseline": 100, "eager": 250}
    benchmark.outcomes = {f"a/b {w}": {"result": {"images a second": n}} for w, n in speeds.items()}
    benchmark.part("a/b graphs", "time_step", limit=1)
    report = (tmp_path / "report.md").read_text()
    assert "| a/b | 100.0 (1.00) | 250.0 (2.50) |  |  |  |" in report
    assert "- a/b graphs: No time was left for it." in report
