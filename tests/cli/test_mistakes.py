import subprocess
import sys

import pytest
from runs import snapshot


def test_help_imports_nothing_heavy():
    program = (
        "import sys, unbraid.cli\n"
        "unbraid.cli.app(['train', '--help'], standalone_mode=False)\n"
        "assert not {'torch', 'numpy', 'PIL'} & set(sys.modules)"
    )
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "--holdout" in ended.stdout


@pytest.mark.parametrize(
    ("data", "words", "message"),
    [
        ("absent", [], "absent"),
        ("empty", [], "no readable image"),
        ("chairs", ["--set", "content_sise=4"], "The nearest are 'content_size'"),
        ("chairs", ["--method", "lord", "--set", "prior=l2"], "no setting 'prior' for lord"),
        ("chairs", ["--set", "content_size=big"], "content_size is 'big'"),
        ("chairs", ["--set", "codes.rate=nan"], "codes.rate is nan"),
        ("chairs", ["--set", "content_size"], "KEY=VALUE"),
        ("chairs", ["--set", "data=3"], "no setting 'data'"),
        ("chairs", ["--config", "absent.toml"], "Cannot read absent.toml"),
        ("chairs", ["--method", "lord", "--labels", "none"], "lord needs class labels"),
        ("chairs/chair_000", ["--method", "overlord"], "overlord needs class labels"),
        ("chairs", ["--method", "gan"], "dismo, kin, lord, overlord"),
        ("chairs", ["--preset", "huge"], "tiny, small, base, paper"),
        ("chairs", ["--minutes", "1", "--steps", "5"], "not both"),
        ("chairs", ["--minutes", "0"], "minutes is 0"),
        ("chairs", ["--steps", "1"], "Raise --steps"),
        ("chairs", ["--size", "2"], "size is '2'"),
        ("chairs", ["--holdout", "20"], "share below 1"),
        ("chairs", ["--device", "tpu"], "no device 'tpu'"),
        ("chairs", ["--from", "absent"], "does not exist"),
        ("chairs", ["--extend"], "no run to extend"),
    ],
)
def test_a_mistake_gets_one_message_before_training(
    data, words, message, command, chairs, tmp_path
):
    (tmp_path / "empty").mkdir()
    folder = (chairs.parent if data.startswith("chairs") else tmp_path) / data
    ended = command("train", folder, "--out", tmp_path / "run", "--preset", "tiny", *words)
    assert ended.exit_code == 1
    assert ended.stderr.count("Error:") == 1
    assert message.lower() in ended.stderr.lower()
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["thesis.tex", "config.json", "model/weights.pt"])
def test_an_out_folder_that_holds_something_else_is_left_alone(name, command, chairs, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    before = snapshot(tmp_path)
    for out in (tmp_path, tmp_path / name):
        ended = command("train", chairs, "--out", out, "--preset", "tiny")
        assert (ended.exit_code, snapshot(tmp_path)) == (1, before)
        assert "is not a run" in ended.stderr
