"""Repeating, extending and fine-tuning a run, and the mistakes around them."""

import shutil

import numpy as np
import pytest
import torch
from runs import config, edit_json, snapshot, train, weights

import unbraid
from unbraid import UnbraidError
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.losses.reconstruction import ReconstructionLoss
from unbraid.methods import METHODS


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained("lord"), tmp_path / "run")


def test_the_same_command_leaves_a_finished_run_alone(run, chairs):
    before = snapshot(run)
    assert train(chairs, run, steps=16).steps == 16
    assert snapshot(run) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"steps": 20}, "steps was 16, and is now 20.*extend=True"),
        ({"method": "dismo"}, "method was lord, and is now dismo"),
        ({"preset": None}, "preset was tiny, and is now not given"),
        ({"size": 16}, "framing.size was 32, and is now 16"),
        ({"holdout": 0.2}, "data.holdout was 0.0, and is now 0.2"),
        ({"set": ["codes.rate=0.1"]}, r"codes.rate was .*, and is now 0.1"),
        ({"steps": 10, "extend": True}, "has had 16 steps already"),
        ({"steps": 20, "extend": True, "seed": 1}, "seed was 0"),
    ],
)
def test_other_settings_change_nothing_and_are_named(run, chairs, options, message):
    before = snapshot(run)
    with pytest.raises(UnbraidError, match=message):
        train(chairs, run, **{"steps": 16} | options)
    assert snapshot(run) == before


def test_moved_data_is_the_same_and_changed_data_is_not(run, chairs, tmp_path):
    moved = shutil.copytree(chairs, tmp_path / "moved")
    assert train(moved, run, steps=16).steps == 16
    next(moved.rglob("*.png")).unlink()
    with pytest.raises(UnbraidError, match="changed, added or removed"):
        train(moved, run, steps=16)


def test_a_lost_model_is_written_again_from_the_checkpoint(run, chairs):
    before = weights(run)
    shutil.rmtree(run / "model")
    train(chairs, run, steps=16)
    assert weights(run) == before


@pytest.mark.parametrize("method", METHODS)
def test_fine_tuning_starts_from_the_model_and_keeps_its_classes(method, trained, chairs, tmp_path):
    write_chairs(tmp_path / "new", 2, size=32, azimuths=6, elevations=(20,), first=50)
    old = unbraid.load(trained(method))
    before = snapshot(trained(method))
    new = unbraid.train(tmp_path / "new", tmp_path / "run", from_model=trained(method), steps=5)
    assert (new.method, new.framing) == (method, old.framing)
    assert new.classes == (old.classes and ("chair_050", "chair_051", *old.classes))
    assert set(new.training_hashes) > set(old.training_hashes)
    start, end = (next(model.translator.networks.generator.parameters()) for model in (old, new))
    assert 0 < (end - start).norm() < 0.2 * start.norm()
    assert snapshot(trained(method)) == before


def test_fine_tuning_on_one_folder_adds_its_name_as_a_class(trained, tmp_path):
    write_chairs(tmp_path, 1, size=32, azimuths=4, first=50)
    parent = shutil.copytree(trained("overlord") / "model", tmp_path / "parent")
    options = {"from_model": parent, "device": "cpu"}
    unbraid.train(tmp_path / "chair_050", tmp_path / "run", steps=5, **options)
    shutil.rmtree(parent)
    model = unbraid.train(tmp_path / "chair_050", tmp_path / "run", steps=9, extend=True, **options)
    assert model.classes[:2] == ("chair_050", "chair_000")


def test_fine_tuning_refuses_other_networks(trained, chairs, tmp_path):
    with pytest.raises(UnbraidError, match="other networks"):
        train(chairs, tmp_path / "run", from_model=trained("lord"), set={"content_size": 5})
    assert not (tmp_path / "run").exists()


def test_a_non_finite_loss_is_named_and_the_last_good_step_kept(chairs, tmp_path, monkeypatch):
    forward, calls = ReconstructionLoss.forward, []

    def spoiled(self, output, target):
        calls.append(None)
        losses = forward(self, output, target)
        return losses | {"edges": losses["edges"] * (np.nan if len(calls) > 3 else 1)}

    monkeypatch.setattr(ReconstructionLoss, "forward", spoiled)
    with pytest.raises(UnbraidError, match=r"loss 'edges' of stage 'codes' is not finite.*step 3"):
        train(chairs, tmp_path, set={"runtime.checkpoint_seconds": 0})
    model = unbraid.load(tmp_path)
    assert model.steps == 3
    assert model.decode(model.encode(chairs)).isfinite().all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda file: file.write_bytes(file.read_bytes()[:-9]),
            "checkpoint.safetensors is damaged",
        ),
        (lambda file: file.write_bytes(file.read_bytes()[:-4] + b"oops"), "checksum"),
        (lambda file: file.unlink(), "checkpoint.safetensors is missing"),
        (
            lambda file: edit_json(
                file.parent / "config.json", lambda c: c.update(format_version=99)
            ),
            "newer unbraid",
        ),
    ],
)
def test_a_damaged_run_is_reported_and_not_restarted(run, chairs, damage, message):
    damage(run / "checkpoint.safetensors")
    before, asked = weights(run), config(run)
    with pytest.raises(UnbraidError, match=message):
        train(chairs, run, steps=20, extend=True)
    assert (weights(run), config(run)) == (before, asked)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        (
            {"size": 512, "codes.batch_size": 8192, "generator.widths": [256]},
            "codes.batch_size=4096",
        ),
        ({"size": 1016, "generator.widths": [4096], "generator.hidden": [4096] * 8}, "`size`"),
    ],
)
def test_a_run_too_large_for_memory_is_refused(chairs, tmp_path, settings, remedy, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 8e9}))
    with pytest.raises(UnbraidError, match=f"out of memory.*{remedy}"):
        train(chairs / "chair_000", tmp_path, "dismo", set=settings)


def test_after_running_out_of_memory_the_folder_takes_a_smaller_batch(
    chairs, tmp_path, monkeypatch
):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(ReconstructionLoss, "forward", exhausted)
        with pytest.raises(UnbraidError, match=r"set=\[.codes\.batch_size=4"):
            train(chairs, tmp_path)
    assert train(chairs, tmp_path, set=["codes.batch_size=4"]).steps == 12


def test_a_run_inside_its_data_is_not_read_as_data(chairs, tmp_path):
    data = shutil.copytree(chairs, tmp_path / "data")
    train(data, data / "run")
    assert len(train(data, data / "run").classes) == 8


def test_a_label_table_is_found_again_from_elsewhere(chairs, tmp_path, monkeypatch):
    rows = [f"{file.relative_to(chairs)},{file.stem}" for file in chairs.rglob("*.png")]
    (tmp_path / "labels.csv").write_text("\n".join(["file,view", *rows]))
    monkeypatch.chdir(tmp_path)
    train(chairs, "run", labels="labels.csv:view", holdout=0.25)
    monkeypatch.chdir(chairs)
    assert len(unbraid.load(tmp_path / "run").dataset().heldout.classes) == 6
