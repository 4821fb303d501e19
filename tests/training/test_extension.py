"""--extend and --from never cost what a model has learned."""

import shutil

import pytest
from runs import config, logged, snapshot, train, weights

import unbraid
from unbraid import UnbraidError
from unbraid.methods import METHODS
from unbraid.storage import read_tensors
from unbraid.training.rounds import Schedule


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained("lord"), tmp_path / "run")


@pytest.fixture
def never_worse(monkeypatch):
    monkeypatch.setattr("unbraid.training.run.is_worse", lambda *_: None)


def stop_at(step):
    def callback(event):
        if event.step == step:
            raise KeyboardInterrupt

    return {"callbacks": [callback], "set": {"runtime.checkpoint_seconds": 0}}


def error(model, images):
    """The mean L1 distance of an ImageSet's reconstructions."""
    pictures = images.images(range(len(images)))
    return float((model.decode(model.encode(pictures)) - pictures).abs().mean())


@pytest.mark.parametrize("method", METHODS)
def test_extending_goes_on_from_the_weights(method, trained, chairs, tmp_path, never_worse):
    run = shutil.copytree(trained(method), tmp_path / "run")
    earlier = logged(run)
    before, _ = read_tensors(run / "checkpoint.safetensors")
    assert unbraid.train(chairs, run, steps=20, extend=True, device="cpu").steps == 20
    assert logged(run)[: len(earlier)] == earlier
    assert logged(run)[-1]["step"] == 20
    after, _ = read_tensors(run / "checkpoint.safetensors")
    name = next(name for name in before if "encoder" in name and name.endswith("weight"))
    assert 0 < (after[name] - before[name]).norm() < 0.2 * before[name].norm()
    for file in ("model/model.safetensors", "checkpoint.safetensors", "verdict.json"):
        assert (run / "replaced-16" / file).read_bytes() == (trained(method) / file).read_bytes()
    finished = snapshot(run)
    assert unbraid.train(chairs, run, steps=20, extend=True, device="cpu").steps == 20
    assert train(chairs, run, method, steps=16).steps == 20
    assert snapshot(run) == finished


def test_extending_by_the_clock(chairs, tmp_path, never_worse):
    first = train(chairs, tmp_path, minutes=0.005).steps
    longer = train(chairs, tmp_path, minutes=0.01, extend=True).steps
    assert train(chairs, tmp_path, minutes=0.005).steps == longer > first
    assert len(config(tmp_path)["rounds"]) == 2


def test_a_short_extension_does_no_harm_and_a_long_one_gains(chairs, tmp_path, never_worse):
    model = train(chairs, tmp_path, steps=200)
    images = model.dataset().train
    before = error(model, images)
    assert error(train(chairs, tmp_path, steps=204, extend=True), images) < 1.02 * before
    assert error(train(chairs, tmp_path, steps=400, extend=True), images) < 0.95 * before


def test_fine_tuning_learns_new_classes_and_holds_the_old(chairs, tmp_path):
    old = train(chairs, tmp_path / "old", steps=300)
    negatives = 1 - old.dataset().train.images(range(8))
    options = {"labels": ["negative"] * 8, "from_model": tmp_path / "old", "steps": 150}
    new = train(negatives, tmp_path / "run", **options)
    kept, learned = (
        error(new, images) / error(old, images)
        for images in (old.dataset().train, new.dataset().train)
    )
    assert kept < 1.25
    assert learned < 0.9


def test_a_worse_extension_is_kept_beside_the_model(run, chairs, command, monkeypatch):
    monkeypatch.setattr("unbraid.training.run.is_worse", lambda *_: "It is blurred.")
    before = snapshot(run)
    words = ("train", chairs, "--out", run, "--steps", 20, "--extend", "--device", "cpu")
    assert f"is in {run / 'rejected-20'}" in command(*words).stderr
    after = snapshot(run)
    assert all(after[path] == before[path] for path in before if path.name != ".lock")
    assert unbraid.load(run / "rejected-20").steps == 20
    assert f"is in {run / 'rejected-20'}" in command(*words).stderr
    assert snapshot(run) == after


def test_an_interrupted_extension_is_resumed_or_dropped(run, chairs, tmp_path, never_worse):
    before = weights(run)
    with pytest.raises(KeyboardInterrupt):
        train(chairs, run, steps=24, extend=True, **stop_at(20))
    assert weights(run) == before
    assert train(chairs, run, steps=16).steps == 16
    with pytest.raises(UnbraidError, match=r"extension to 24 steps is unfinished.*deleting"):
        train(chairs, run, steps=30, extend=True)

    dropped = shutil.copytree(run, tmp_path / "dropped")
    shutil.rmtree(dropped / "extension")
    taken = []
    train(chairs, run, steps=24, extend=True, callbacks=[lambda event: taken.append(event.step)])
    assert taken == [20, 21, 22, 23, 24]
    train(chairs, dropped, steps=24, extend=True)
    assert weights(run) == weights(dropped) != before


def test_the_config_of_an_extended_run_repeats_it(run, chairs, tmp_path, never_worse):
    train(chairs, run, steps=20, extend=True)
    train(chairs, run, steps=27, extend=True)
    unbraid.train(chairs, tmp_path / "again", config=run / "config.json", device="cpu")
    assert weights(tmp_path / "again") == weights(run)
    unbraid.train(chairs, tmp_path / "other", config=run / "config.json", steps=5, device="cpu")
    assert len(config(tmp_path / "other")["rounds"]) == 1


class Lengths:
    """Stands for a method, and gives back the lengths that it is asked for."""

    def stages(self, steps, warm):
        return steps["codes"]


@pytest.mark.parametrize(("more", "reach"), [(1, 100), (50, 100), (80, 160), (300, 400)])
def test_an_extension_keeps_the_fitted_images_and_adds_those_it_can_afford(more, reach):
    rounds = [{"codes": 100}, {"codes": more}]
    assert Schedule(rounds, 2, False, 0).stages(Lengths(), 1) == reach
    assert Schedule(rounds, 0, False, 0).stages(Lengths(), 1) == more
