"""Faults, each on a real process."""

import os
import signal
import subprocess
import sys
import time

import pytest
from runs import config, logged, snapshot, train, weights

import unbraid
from unbraid.methods import METHODS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

STEPS = 16
EVERY_STEP = ("--set", "runtime.checkpoint_seconds=0")
# The real command. After PyTorch has loaded, once, each word of KILLS gets a process of its own
# that dies by SIGKILL: at `step:N` in the middle of that step, at `NAME:N` just before the Nth
# writing of that file would be complete.
KILLER = """
import os, pathlib, signal, sys
import torch._dynamo
from unbraid.cli import main
from unbraid.training import monitor, run

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def arm(what, number):
    after_step, replace, seen = monitor.Monitor.after_step, pathlib.Path.replace, []
    def on_step(self, *rest):
        after_step(self, *rest)
        if what == "step" and self.state.step == number:
            die()
    def on_replace(self, target):
        seen.extend([target] if str(target).endswith(what) else [])
        if len(seen) == number:
            os.truncate(self, self.stat().st_size // 2)
            die()
        return replace(self, target)
    monitor.Monitor.after_step, pathlib.Path.replace = on_step, on_replace

for kill in os.environ["KILLS"].split():
    if (child := os.fork()) == 0:
        arm(kill.split(":")[0], int(kill.split(":")[1]))
        main()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, kill
main()
"""


def words(data, run, *more, method="lord", steps=STEPS):
    options = ["--out", run, "--method", method, "--preset", "tiny", "--steps", steps, *more]
    return list(map(str, ["train", data, *options, "--device", "cpu"]))


def finish(arguments, prelude="", **environment):
    program = f"{prelude}\nfrom unbraid.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", program, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )


@pytest.fixture
def training(chairs, tmp_path):
    """A process in the middle of a very long run in `tmp_path`."""
    process = subprocess.Popen(
        [sys.executable, "-m", "unbraid", *words(chairs, tmp_path, steps=10**6)],
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        log = tmp_path / "metrics.jsonl"
        while not (log.exists() and log.stat().st_size):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("method", METHODS)
def test_kill_9_anywhere_costs_not_one_bit(method, trained, chairs, tmp_path):
    saving = "run/config.json:1 checkpoint.safetensors:1 model.safetensors:1"
    stepping = " ".join(f"step:{step}" for step in range(1, STEPS))
    stepping = stepping.replace("step:5 step:6", "checkpoint.safetensors:2 model/config.json:1")
    kills = f"{saving} {stepping} model.safetensors:2"
    run = tmp_path / "run"
    ended = finish(words(chairs, run, *EVERY_STEP, method=method), KILLER, KILLS=kills)
    assert ended.returncode == 0, ended.stderr
    assert f"Resuming at step {STEPS} of {STEPS}" in ended.stderr
    assert weights(run) == weights(trained(method))
    steps_and_losses = [
        [(x["step"], x["losses"]) for x in logged(r)] for r in (run, trained(method))
    ]
    assert steps_and_losses[0] == steps_and_losses[1]


def test_kill_9_while_extending_a_fine_tuned_run(trained, chairs, tmp_path):
    start = ("--from", trained("lord"), *EVERY_STEP)
    ended = finish(words(chairs, tmp_path / "a", *start), KILLER, KILLS="inherited.safetensors:1")
    assert ended.returncode == 0, ended.stderr
    longer = words(chairs, tmp_path / "a", *start, "--extend", steps=24)
    kills = "extension/config.json:1 step:17 step:20 extension/verdict.json:1"
    kills += " replaced-16/checkpoint.safetensors:1"
    ended = finish(longer, KILLER, KILLS=kills)
    assert ended.returncode == 0, ended.stderr
    train(chairs, tmp_path / "b", steps=STEPS, from_model=trained("lord"))
    train(chairs, tmp_path / "b", steps=24, extend=True)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_says_how_to_go_on(number, training, chairs, tmp_path):
    training.send_signal(number)
    message = training.communicate(timeout=60)[1]
    assert training.returncode != 0
    assert "Traceback" not in message
    model = unbraid.load(tmp_path)
    assert model.steps == logged(tmp_path)[-1]["step"] >= 50
    assert f"saved at step {model.steps:,} of 1,000,000. Run the same command again" in message
    assert model.translate(chairs / "chair_000", to="chair_001").isfinite().all()


def test_a_second_trainer_is_refused_until_the_first_dies(training, command, chairs, tmp_path):
    second = command(*words(chairs, tmp_path, steps=10**6))
    assert second.exit_code == 1
    assert "Another process is already training" in second.stderr
    assert training.poll() is None
    training.kill()
    training.wait()
    from unbraid.training.folder import RunFolder

    with RunFolder(tmp_path).locked(RunFolder(tmp_path).read_config()):
        assert config(tmp_path)["steps"] == 10**6


def test_a_full_disk_leaves_the_last_good_checkpoint(trained, chairs, tmp_path):
    # Room for the first checkpoint, but not for the next, which also holds the optimisers.
    room = (trained("lord") / "checkpoint.safetensors").stat().st_size + 4096
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    ended = finish(words(chairs, tmp_path, *EVERY_STEP), limit)
    assert ended.returncode == 1
    assert "Cannot write" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert unbraid.load(tmp_path).steps == 0
    assert not list(tmp_path.rglob(".partial-*"))
    train(chairs, tmp_path, steps=STEPS)
    assert weights(tmp_path) == weights(trained("lord"))


def test_running_out_of_memory_names_the_setting_to_lower(chairs, tmp_path):
    limit = (
        "import resource, psutil, unbraid.training.run, torch._dynamo\n"
        "room = psutil.Process().memory_info().vms + (600 << 20)\n"
        "resource.setrlimit(resource.RLIMIT_AS, (room, room))"
    )
    ended = finish(words(chairs, tmp_path, "--size", 96, "--set", "codes.batch_size=2048"), limit)
    assert ended.returncode == 1
    assert "out of memory" in ended.stderr
    assert "--set codes.batch_size=1024" in ended.stderr
    assert "Traceback" not in ended.stderr


def test_offline_training_names_its_weights_and_inference_needs_none(chairs, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "UNBRAID_WEIGHTS": ""}
    offline["HF_HUB_CACHE"] = offline["HF_HOME"]
    ended = finish(words(chairs, tmp_path / "a", "--set", "loss.backbone=vgg16"), **offline)
    assert ended.returncode == 1
    assert "vgg16.tv_in1k" in ended.stderr
    assert "UNBRAID_WEIGHTS" in ended.stderr
    assert not (tmp_path / "a").exists()

    train(chairs, tmp_path / "b", "overlord", set={"pretrained_label_encoder": True})
    before = snapshot(tmp_path / "b")
    ended = finish(["encode", tmp_path / "b", chairs, "--out", tmp_path / "c.npz"], **offline)
    assert ended.returncode == 0, ended.stderr
    assert snapshot(tmp_path / "b") == before
