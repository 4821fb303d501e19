"""What a run says of itself: events and the verdict."""

import ctypes
import json

import pytest
import torch
from runs import logged, train, weights

import unbraid
from unbraid.evaluation.verdict import data_cautions


def test_callbacks_get_what_is_logged_and_change_nothing(trained, chairs, tmp_path, capsys):
    def meddle(event):
        event.losses.clear()
        torch.manual_seed(torch.randint(9, ()))
        torch.set_grad_enabled(False)

    events = []
    train(chairs, tmp_path, steps=16, callbacks=[print, events.append, meddle])
    assert weights(tmp_path) == weights(trained("lord"))
    lines = logged(tmp_path)
    assert [(e.step, e.stage) for e in events] == [(x["step"], x["stage"]) for x in lines]
    first = capsys.readouterr().out.splitlines()[0]
    assert first.startswith("step 1 of 16 (codes): ")
    assert all(f"{name} {value:.4g}" in first for name, value in lines[0]["losses"].items())
    previews = [f"{e.step:08d}-{e.stage}.png" for e in events if e.preview]
    assert previews == sorted(path.name for path in (tmp_path / "previews").iterdir())
    assert events[-1].preview.mode == "RGB"


def test_a_callback_that_cannot_be_called_is_refused_at_once(chairs, tmp_path):
    with pytest.raises(unbraid.UnbraidError, match="list of functions"):
        train(chairs, tmp_path / "run", callbacks=["wandb"])
    assert not (tmp_path / "run").exists()


def test_the_verdict_is_in_the_run_the_model_the_card_and_the_last_lines(command, chairs, tmp_path):
    ended = command("train", chairs, "--out", tmp_path, "--preset", "tiny", "--steps", 4)
    verdict = json.loads((tmp_path / "verdict.json").read_text())
    assert verdict["grade"] == "failed"
    assert verdict == json.loads((tmp_path / "model/verdict.json").read_text())
    for text in (ended.stderr, (tmp_path / "model/README.md").read_text()):
        assert "failed" in text
        assert all(reason in text for reason in verdict["reasons"])
    data = unbraid.load(tmp_path).dataset()
    assert ended.stderr.index(data_cautions(data)[0]) < ended.stderr.index("Training ")
    assert (len(data.train), len(data.aside)) == (44, 4)
    assert set(data.aside.hashes).isdisjoint(unbraid.load(tmp_path).training_hashes)


def test_a_run_killed_before_its_verdict_still_gets_one(trained, chairs, tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("unbraid.training.run.judge", killed)
        train(chairs, tmp_path, steps=16)
    assert "not been judged" in (tmp_path / "model/README.md").read_text()
    train(chairs, tmp_path, steps=16)
    for file in ("verdict.json", "model/verdict.json", "model/README.md"):
        assert (tmp_path / file).read_text() == (trained("lord") / file).read_text()


def test_training_from_python_leaves_the_allocator_alone(chairs, tmp_path, monkeypatch):
    opened, open_library = [], ctypes.CDLL

    def spy(name, *rest, **options):
        opened.append(name)
        return open_library(name, *rest, **options)

    monkeypatch.setattr(ctypes, "CDLL", spy)
    train(chairs, tmp_path, steps=3)
    assert None not in opened
