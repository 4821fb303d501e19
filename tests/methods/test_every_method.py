"""Every method through the same path."""

import shutil

import pytest
import torch
from runs import config, logged, train, weights

import unbraid
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.methods import METHODS
from unbraid.storage import read_tensors

CODES = {
    "dismo": {"content", "style"},
    "lord": {"content", "label"},
    "overlord": {"content", "style", "label"},
    **dict.fromkeys(["kin", "factorvae", "stargan2"], frozenset({"content", "style"})),
    **dict.fromkeys(["cyclevae", "drnet", "funit", "fader"], frozenset({"content", "label"})),
}
every_method = pytest.mark.parametrize("method", METHODS)


@every_method
def test_a_model_copied_alone_translates(method, trained, chairs, tmp_path):
    shutil.copytree(trained(method) / "model", tmp_path / "alone")
    model = unbraid.load(tmp_path / "alone")
    assert model.encode(chairs / "chair_000").present().keys() == CODES[method]
    images = model.translate(chairs / "chair_000", chairs / "chair_001")
    assert (images.shape, images.dtype) == ((6, 3, 32, 32), torch.float32)
    assert 0 <= images.min() < images.max() <= 1
    for file in (tmp_path / "alone").iterdir():
        assert str(chairs.parent).encode() not in file.read_bytes()


@every_method
def test_a_run_logs_and_previews_every_stage(method, trained):
    run = trained(method)
    stages = [name for name, steps in config(run)["rounds"][0].items() if steps]
    assert list(dict.fromkeys(line["stage"] for line in logged(run))) == stages
    assert logged(run)[-1]["step"] == config(run)["steps"] == 16
    assert all(line["images_per_second"] > 0 and line["losses"] for line in logged(run))
    assert all(list((run / "previews").glob(f"*-{stage}.png")) for stage in stages)


@every_method
def test_the_seed_alone_decides_the_weights(method, trained, chairs, tmp_path):
    before = torch.manual_seed(123).get_state()
    train(chairs, tmp_path / "same", method, steps=16)
    assert torch.equal(torch.get_rng_state(), before)
    train(chairs, tmp_path / "other", method, steps=16, seed=1)
    assert weights(tmp_path / "same") == weights(trained(method)) != weights(tmp_path / "other")


@every_method
def test_it_learns_to_reconstruct(method, chairs, tmp_path):
    quicker = {"codes.rate": 0.01} if "codes" in METHODS[method].settings_type().shares() else {}
    model = train(chairs, tmp_path, method, steps=700 if quicker else 300, size=16, set=quicker)
    images = unbraid.data.inputs.as_images(chairs, model.framing)
    error = (model.decode(model.encode(images)) - images).abs().mean()
    assert error < 0.9 * (images.median(0).values - images).abs().mean()


@pytest.fixture(scope="module")
def many_chairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "chairs"
    write_chairs(folder, 40, size=16, azimuths=6, elevations=(20,))
    return folder


@pytest.mark.parametrize(
    ("method", "steps", "settings", "most"),
    [
        ("lord", 500, {}, 0.7),
        ("kin", 500, {"kin.pretrained": False}, 0.76),
        ("dismo", 600, {"codes.visits": 20}, 0.75),
        ("overlord", 300, {"synthesis.share": 0.05}, 0.7),
    ],
)
def test_unseen_chairs_are_moved_into_new_poses(
    method, steps, settings, most, many_chairs, tmp_path
):
    model = train(
        many_chairs,
        tmp_path,
        method,
        preset="small",
        size=16,
        steps=steps,
        holdout=0.15,
        set=settings,
    )
    # Copying the content or the style image scores 1, and a content code with no bottleneck 0.78.
    assert unbraid.evaluate(model, metrics=["transfer_l1"])["transfer_ratio"].value < most


@pytest.mark.parametrize("method", [name for name in METHODS if not METHODS[name].needs_labels])
def test_a_label_free_method_never_sees_labels(method, chairs, tmp_path):
    whole = {"data.aside": 0}  # Which images are set aside depends on their classes.
    train(chairs, tmp_path / "with", method, set=whole)
    train(chairs, tmp_path / "without", method, set=whole, labels="none")
    assert weights(tmp_path / "with") == weights(tmp_path / "without")


@pytest.mark.parametrize("method", ["kin", "dismo", "lord", "overlord"])
def test_base_trains_every_stage(method, chairs, tmp_path):
    few = {"codes.batch_size": 4} | ({} if method == "dismo" else {"synthesis.batch_size": 4})
    model = train(chairs, tmp_path, method, preset="base", size=16, steps=4, set=few)
    assert {line["stage"] for line in logged(tmp_path)} == {
        name for name, steps in config(tmp_path)["rounds"][0].items() if steps
    }
    assert "perceptual" in {name for line in logged(tmp_path) for name in line["losses"]}
    assert model.translate(chairs / "chair_000", chairs / "chair_001").isfinite().all()


@every_method
def test_bf16_and_an_odd_size(method, chairs, tmp_path):
    model = train(chairs, tmp_path, method, steps=5, size=21, set={"runtime.precision": "bf16"})
    assert model.translate(chairs / "chair_000", chairs / "chair_001").shape == (6, 3, 21, 21)


@every_method
def test_few_constant_images_in_unequal_classes(method, tmp_path):
    from PIL import Image

    for name in ("a/1", "a/2", "a/3", "b/1"):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (32, 32), "white").save(tmp_path / "data" / f"{name}.png")
    model = train(tmp_path / "data", tmp_path / "run", method)
    assert model.decode(model.encode(tmp_path / "data")).isfinite().all()


@pytest.mark.parametrize(("refit", "frozen"), [(False, True), (True, False)])
def test_overlords_synthesis_leaves_style_alone_unless_refitted(refit, frozen, chairs, tmp_path):
    styles = []
    for rate in (0.0, 0.01):
        settings = {"synthesis.encoder_rate": rate, "refit_style": refit}
        styles.append(train(chairs, tmp_path / str(rate), "overlord", set=settings).encode(chairs))
    assert torch.equal(styles[0].style, styles[1].style) == frozen
    assert not torch.equal(styles[0].content, styles[1].content)


def test_the_model_keeps_the_averaged_generator(trained):
    saved, _ = read_tensors(trained("overlord") / "checkpoint.safetensors")
    kept, _ = read_tensors(trained("overlord") / "model" / "model.safetensors")
    name = "generator.network.constant"
    assert torch.equal(kept[f"networks.{name}"], saved[f"method.{name}"])
    assert not torch.equal(kept[f"networks.{name}"], saved[f"method.live_{name}"])


def test_leakage_is_logged_over_training(chairs, tmp_path):
    settings = {"runtime.leakage_points": 2, "amortised": True, "codes.visits": 1}
    train(chairs, tmp_path, "overlord", set=settings)
    curve = [line["leakage"] for line in logged(tmp_path) if "leakage" in line]
    assert len(curve) == 3
    # Four of the 48 images are set aside, and the largest classes keep six.
    assert curve[0]["label_from_content"] > curve[0]["chance"] == pytest.approx(6 / 44)
