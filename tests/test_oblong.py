"""Models that are not square."""

import runpy

import numpy as np
import pytest
import torch
from PIL import Image
from runs import config, train

import unbraid
from unbraid import UnbraidError
from unbraid.data.framing import Framing
from unbraid.data.inputs import as_images
from unbraid.methods import METHODS
from unbraid.nn.augment import Transform
from unbraid.sizes import parse_size


@pytest.fixture(scope="module")
def tall(chairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tall")
    for file in chairs.glob("*/*.png"):
        (folder / file.parent.name).mkdir(exist_ok=True)
        Image.open(file).resize((24, 48)).save(folder / file.parent.name / file.name)
    return folder


@pytest.mark.parametrize(
    ("typed", "size"), [("64", 64), ("64x128", (64, 128)), ("32 X 32", 32), ([16, 8], (16, 8))]
)
def test_a_size_as_users_type_it(typed, size):
    assert parse_size(typed) == size


@pytest.mark.parametrize(
    ("typed", "cause"), [("64x", "WIDTHxHEIGHT"), ("4x8", "from 8"), ("8x128", "8 times")]
)
def test_a_wrong_size_is_explained(typed, cause, chairs, tmp_path):
    with pytest.raises(UnbraidError, match=cause):
        train(chairs, tmp_path, size=typed)


def test_each_fit_gives_the_shape():
    columns = Image.fromarray(np.tile(np.arange(16, dtype=np.uint8) * 10, (16, 1)))
    crop, pad = (as_images(columns, Framing(size="8x16", fit=fit)) for fit in ("crop", "pad"))
    assert (crop[0, 0, 0] * 255).round().tolist() == list(range(40, 120, 10))
    assert (pad[0, 0, :, 0] == 1).tolist() == [True] * 4 + [False] * 8 + [True] * 4


def test_a_rotation_keeps_distances_in_an_oblong_picture():
    images = torch.zeros(16, 3, 64, 32)
    images[:, :, 31:33, 23:25] = 1
    turned = Transform(rotation=180)(images)[:, 0, 20:44, 4:28].flatten(1).argmax(1)
    distances = torch.hypot(turned // 24 - 11.5, turned % 24 - 11.5)
    assert distances.tolist() == pytest.approx([8] * 16, abs=1)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_at_an_oblong_size(method, chairs, tmp_path):
    model = train(chairs, tmp_path, method, size="20x36", steps=4)
    assert model.translate(chairs / "chair_000", chairs / "chair_001").shape == (6, 3, 36, 20)


@pytest.mark.parametrize("method", ["kin", "overlord"])
def test_so_do_the_parts_on_pretrained_features(method, chairs, tmp_path):
    options = {"find": False}
    model = train(chairs, tmp_path, method, preset="small", size="48x24", steps=4, set=options)
    assert model.translate(chairs / "chair_000", chairs / "chair_001").shape == (6, 3, 24, 48)


def test_a_set_keeps_its_oblong_shape_unless_a_size_or_a_fit_is_given(tall):
    def size(**options):
        return unbraid.inspect(tall, preset="tiny", **options).to_dict()["train"]["framing"]["size"]

    assert [size(), size(size=16), size(set={"framing.fit": "pad"})] == [[32, 64], 16, 32]
    assert "drops the ends of 48 images" in str(unbraid.inspect(tall, preset="tiny", size=16))


def test_an_oblong_model_resumes_and_goes_through_every_application(tall, command, tmp_path):
    run, a, b = tmp_path / "run", *sorted(tall.glob("*/az060*"))[:2]
    model = train(tall, run, holdout=0.25)
    assert train(tall, run, holdout=0.25).steps == config(run)["steps"]
    assert "32x64 px" in command("evaluate", run, "--metrics", "quick,diversity").stdout
    made = {
        ("translate", run, "--content", a, "--style", b): (32, 64),
        ("grid", run, "--content", a, "--style", b): (70, 134),
        ("interpolate", run, a, b, "--steps", 3): (104, 68),
        ("views", run, a, "--count", 2): (70, 68),
        ("search", run, a, "--in", tall, "--top", 1): (70, 134),
    }
    for words, size in made.items():
        assert command(*words, "--out", tmp_path / f"{words[0]}.png").exit_code == 0
        assert Image.open(tmp_path / f"{words[0]}.png").size == size
    unbraid.export(model, tmp_path / "onnx")
    runpy.run_path(tmp_path / "onnx" / "translate.py")["translate"](a, b, tmp_path / "onnx.png")
    exported, own = (np.array(Image.open(tmp_path / n), int) for n in ("onnx.png", "translate.png"))
    assert np.abs(exported - own).max() <= 1
