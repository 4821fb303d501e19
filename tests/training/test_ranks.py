"""Several ranks, as real gloo processes, and gradient accumulation."""

import json
import subprocess
import sys
import time

import psutil
import pytest
import torch
from runs import logged, train

import unbraid
from unbraid.methods import METHODS
from unbraid.training.ranks import Ranks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals")

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
EVERY_METHOD = """
import json, sys, unbraid
for out, options in json.loads(sys.argv[2]).items():
    unbraid.train(sys.argv[1], out, preset="tiny", device="cpu", **options)
"""
EXACT = {"runtime.precision": "fp32"}  # bf16's rounding would hide a small mistake.


@pytest.fixture(scope="module")
def alone(chairs, tmp_path_factory):
    """A function from a method's name to its run in one process, in whole batches."""
    root = tmp_path_factory.mktemp("alone")
    return lambda method: train(chairs, root / method, method, steps=16, set=EXACT).run_folder


def launch(ranks, *words):
    command = [*TORCHRUN, f"--nproc-per-node={ranks}", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def assert_same_within_rounding(run, other, images):
    # Adam magnifies rounding as it goes. Two networks that compete from the first step soon part
    # ways altogether, so of theirs only the first three steps can be compared.
    competes = "adversarial" in logged(run)[0]["losses"]
    for line, expected in list(zip(logged(run), logged(other), strict=True))[
        : 3 if competes else None
    ]:
        share = 1e-3 if line["step"] <= 8 else 2e-2
        # R1 jumps wherever rounding moves a leaky ReLU across its kink.
        r1, wanted_r1 = (entry["losses"].pop("r1", 0) for entry in (line, expected))
        assert r1 == pytest.approx(wanted_r1, rel=0.1), run
        assert line["losses"] == pytest.approx(expected["losses"], rel=share, abs=1e-5), run
    if competes:
        return
    made, wanted = (unbraid.load(r).translate(images, images) for r in (run, other))
    torch.testing.assert_close(made, wanted, atol=2e-2, rtol=0)


def test_two_ranks_match_one_for_every_method(alone, chairs, tmp_path):
    (tmp_path / "program.py").write_text(EVERY_METHOD)
    runs = {str(tmp_path / name): {"method": name, "steps": 16, "set": EXACT} for name in METHODS}
    runs[str(tmp_path / "timed")] = {"method": "lord", "minutes": 0.02}
    launched = launch(2, tmp_path / "program.py", chairs, json.dumps(runs))
    _, messages = launched.communicate(timeout=400)
    assert launched.returncode == 0, messages
    assert messages.count("Training lord (preset tiny) on 44 images at 32 px, on 2 ranks") == 2
    for name in METHODS:
        assert_same_within_rounding(tmp_path / name, alone(name), chairs / "chair_000")


@pytest.mark.parametrize("method", METHODS)
def test_accumulation_matches_whole_batches(method, alone, chairs, tmp_path):
    train(chairs, tmp_path, method, steps=16, set=EXACT | {"runtime.accumulate": 2})
    assert_same_within_rounding(tmp_path, alone(method), chairs / "chair_000")


def test_a_killed_rank_loses_nothing_and_three_unequal_ranks_resume(chairs, tmp_path):
    run, steps = tmp_path / "run", 30
    words = ["-m", "unbraid", "train", chairs, "--out", run, "--method", "lord", "--steps", steps]
    words += ["--preset", "tiny", "--device", "cpu", "--set", "runtime.checkpoint_seconds=0"]
    words += ["--set", "runtime.precision=fp32"]
    launched = launch(2, *words)
    log = run / "metrics.jsonl"
    while not (log.exists() and log.read_text().count("\n") >= 3):
        assert launched.poll() is None, launched.stderr.read()
        time.sleep(0.005)
    workers = psutil.Process(launched.pid).children()
    next(worker for worker in workers if worker.environ()["RANK"] == "1").kill()
    launched.communicate(timeout=120)
    assert launched.returncode != 0
    assert 0 < unbraid.load(run).steps < steps

    resumed = launch(3, *words)  # 2, 2 and 4 images each.
    printed, messages = resumed.communicate(timeout=240)
    assert resumed.returncode == 0, messages
    assert printed == f"{run / 'model'}\n"
    train(chairs, tmp_path / "alone", steps=steps, set=EXACT)
    assert_same_within_rounding(run, tmp_path / "alone", chairs / "chair_000")


def test_a_batch_is_split_into_whole_groups():
    assert Ranks(0, 3).parts(18, 1) == [[slice(0, 4)], [slice(4, 8)], [slice(8, 18)]]
    assert Ranks(0, 2).parts(8, 2) == [[slice(0, 2), slice(2, 4)], [slice(4, 6), slice(6, 8)]]


def test_too_many_parts_are_refused_before_anything_is_written(chairs, tmp_path):
    with pytest.raises(unbraid.UnbraidError, match="batch of 8 images cannot be split into 5"):
        train(chairs, tmp_path / "run", set={"runtime.accumulate": 5})
    assert not (tmp_path / "run").exists()
