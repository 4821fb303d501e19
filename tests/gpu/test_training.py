"""Every stage of every method on a GPU: a real one if there is one, or else the simulated one."""

import pytest
import torch
from runs import config, logged, train

import unbraid
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.methods import METHODS
from unbraid.methods.stage import ONE_STEP
from unbraid.training.options import gather, resolve

STEPS_A_STAGE = 8  # With R1 at every other step, both kinds of step are captured and replayed.
# Most of what `tiny` leaves out and the other presets use.
BEYOND_TINY = {
    "kin": {
        "kin.pretrained": True,
        "synthesis.average": 0.9,
        "adversarial.weight": 0.1,
        "adversarial.kind": "projected",
    },
    "dismo": {"detail.share": 1, "detail.batch_size": 2, "detail.width": 2, "detail.parts": True},
    "lord": {
        "loss.backbone": "vgg16",
        "loss.depth": 2,
        "codes.muon": 4,
        "content_start": 3,
        "other_view": True,
        "generator.full_resolution": True,
        "runtime.accumulate": 2,
    },
    "overlord": {
        "pretrained_label_encoder": True,
        "pretrained_content_encoder": True,
        "encoder.view_size": 32,
        "generator.second_convolution": True,
    },
}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few") / "chairs"
    write_chairs(folder, 3, size=16, azimuths=4, elevations=(20,))
    return folder


def evenly(data, method, settings):
    """The steps and settings that give each of a method's stages the same few steps."""
    options = gather({"method": method, "preset": "tiny", "size": 16}, None, settings)
    shares = resolve(data, options, torch.device("cpu"))[0].method_settings().shares()
    stages = [name for name, share in shares.items() if share > ONE_STEP]
    equal = {f"{name}.share": 1 for name in stages if len(stages) > 1}
    return STEPS_A_STAGE * len(stages) + list(shares.values()).count(ONE_STEP), settings | equal


class Stop(Exception):
    pass


def train_until(step, *arguments, set, **options):
    def stop(event):
        if event.step >= step:
            raise Stop

    with pytest.raises(Stop):
        train(*arguments, set=set | {"runtime.checkpoint_seconds": 0}, callbacks=[stop], **options)


@pytest.mark.parametrize("method", METHODS)
def test_graphs_give_the_losses_of_eager_steps_that_were_resumed(method, cuda, few, tmp_path):
    steps, settings = evenly(few, method, BEYOND_TINY.get(method, {}))
    options = {"method": method, "steps": steps, "size": 16, "device": "cuda"}
    precision = {"runtime.precision": "fp32" if torch.cuda.is_available() else "fp16"}  # Scaled.
    eager, graphed = (settings | precision | {"runtime.cuda_graphs": on} for on in (False, True))
    train_until(3, few, tmp_path / "eager", set=eager, **options)
    train(few, tmp_path / "eager", set=eager | {"runtime.checkpoint_seconds": "auto"}, **options)
    model = train(few, tmp_path / "graphs", set=graphed, **options)

    # A real GPU adds in no fixed order.
    slack = {"rel": 0.1, "abs": 0.02} if torch.cuda.is_available() else {"rel": 1e-4, "abs": 1e-6}
    for wanted, made in zip(logged(tmp_path / "eager"), logged(tmp_path / "graphs"), strict=True):
        assert made["losses"] == pytest.approx(wanted["losses"], **slack), wanted["stage"]
    photos = few / "chair_000", few / "chair_001"
    assert model.device.type == "cuda"
    on_gpu = model.translate(*photos)
    torch.testing.assert_close(on_gpu, model.to("cpu").translate(*photos), atol=0.02, rtol=0)


def test_a_run_moves_between_devices(cuda, few, tmp_path):
    train_until(3, few, tmp_path, size=16, device="cuda", set={})
    train_until(5, few, tmp_path, size=16, device="cpu", set={})
    model = train(few, tmp_path, size=16, device="cuda", set={"runtime.checkpoint_seconds": "auto"})
    assert model.steps == logged(tmp_path)[-1]["step"] == 12


@pytest.mark.parametrize("method", ["kin", "dismo", "lord", "overlord"])
def test_a_model_is_tuned_on_other_classes_and_extended(method, cuda, few, tmp_path):
    old = train(few, tmp_path / "old", method, size=16, steps=5)
    photos, new = sorted(few.glob("*/*.png")), tmp_path / "new"
    options = {"labels": [f"new {photo.parent.name}" for photo in photos], "device": "cuda"}
    unbraid.train(photos, new, from_model=old.folder, steps=5, **options)
    unbraid.train(photos, new, steps=10, extend=True, **options)
    assert 10 in {config(file.parent)["steps"] for file in new.rglob("checkpoint.*")}


def test_a_budget_in_minutes_is_planned(cuda, few, tmp_path):
    options = {"size": 16, "set": {"runtime.leakage_points": 2}}
    assert train(few, tmp_path, minutes=0.01, device="cuda", **options).steps > 0
