"""The model inside other Python code."""

import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from runs import snapshot

import unbraid
from unbraid import UnbraidError
from unbraid.cli import app
from unbraid.data.inputs import as_images
from unbraid.model.translation import Translator


@pytest.fixture
def model(trained):
    return unbraid.load(trained("overlord"), "cpu")


@pytest.fixture
def images(model, chairs):
    return as_images(chairs / "chair_000", model.framing)


@pytest.mark.parametrize("method", ["kin", "dismo", "lord", "overlord"])
def test_gradients_flow_through_the_module(method, trained, images):
    model = unbraid.load(trained(method), "cpu")
    expected = model.decode(model.encode(images))
    made = model.module.train().decode(model.module.encode(images.requires_grad_()))
    torch.testing.assert_close(made, expected)
    made.sum().backward()
    assert images.grad.abs().sum() > 0
    assert any(weight.grad is not None for weight in model.module.parameters())


def test_the_module_says_what_it_takes(model):
    with pytest.raises(UnbraidError, match=r"N x 3 x 32 x 32 tensor, not \(1, 3, 8, 8\)"):
        model.module.encode(torch.zeros(1, 3, 8, 8))


def test_a_saved_model_has_the_present_weights(model, images, tmp_path):
    card = (model.folder / "README.md").read_text()
    assert (model.save(tmp_path / "same") / "README.md").read_text() == card
    before = model.translate(images, to="chair_001")
    model.module(images).sum().backward()
    torch.optim.Adam(model.module.parameters(), 0.01).step()
    saved = unbraid.load(model.to("cpu").save(tmp_path / "tuned"))
    after = saved.translate(images, to="chair_001")
    assert torch.equal(after, model.translate(images, to="chair_001"))
    assert not torch.equal(after, before)
    assert "changed after training" in (saved.folder / "README.md").read_text()
    assert {f.name for f in saved.folder.iterdir()} == {f.name for f in model.folder.iterdir()}


def test_saving_replaces_nothing(trained, tmp_path):
    model = unbraid.load(shutil.copytree(trained("lord"), tmp_path / "run"))
    before = snapshot(tmp_path)
    for place in (model.folder, model.run_folder, tmp_path / "model.tar"):
        with pytest.raises(UnbraidError):
            model.save(place)
    assert snapshot(tmp_path) == before


def test_classes_go_pair_by_pair(model, images):
    made = model.translate(images[:1], to=["chair_005", "chair_002"])
    for row, name in enumerate(["chair_005", "chair_002"]):
        torch.testing.assert_close(made[row], model.translate(images[:1], to=name)[0])


def test_codes_become_a_table_with_their_names(model, chairs, tmp_path):
    data = shutil.copytree(chairs, tmp_path / "data")
    (data / "chair_007").rename(data / "=last")
    codes = unbraid.encode(model, data, tmp_path / "codes.csv")
    table = codes[[7, 0]].to_pandas()
    assert table[["path", "class"]].to_numpy().tolist() == [
        ["chair_000/az060_el20.png", "chair_000"],
        ["=last/az000_el20.png", "=last"],
    ]
    one = model.encode(data / "chair_000/az060_el20.png")
    np.testing.assert_allclose(table.filter(like="style_").iloc[0], one.style[0], atol=1e-4)
    assert one.to_pandas()["path"].tolist() == ["az060_el20.png"]
    with (tmp_path / "codes.csv").open(encoding="utf-8", newline="") as file:
        header, first, *rest = csv.reader(file)
    assert (header, first[1], len(rest)) == (list(table.columns), "'=last", 47)
    assert np.array_equal(np.array(first[2:], np.float32), table.iloc[1, 2:].astype(np.float32))


def test_every_picture_is_drawn_by_the_translator_with_its_style_photo(
    model, chairs, tmp_path, monkeypatch
):
    a, b = chairs / "chair_000/az000_el20.png", chairs / "chair_001/az060_el20.png"
    photo, blend, seen = as_images(b, model.framing), Translator.blend, []

    def watched(self, start, end, shares, **options):
        seen.append(end.images is not None and torch.equal(end.images, photo))
        return blend(self, start, end, shares, **options)

    monkeypatch.setattr(Translator, "blend", watched)
    for call in (
        lambda: model.translate(a, b),
        lambda: unbraid.translate(model, a, b, out=tmp_path / "out"),
        lambda: unbraid.grid(model, a, b),
        lambda: unbraid.interpolate(model, a, b),
        lambda: unbraid.views(model, b, 2),
    ):
        seen.clear()
        call()
        assert seen[-1]


def test_images_in_memory_give_what_their_files_give(model, chairs, tmp_path):
    files = sorted(chairs.glob("*/*.png"))
    array = np.stack([np.array(Image.open(file)) for file in files])
    labels = [file.parent.name for file in files]
    codes = unbraid.encode(model, array, labels=labels)
    assert torch.equal(codes.content, unbraid.encode(model, chairs).content)
    assert codes.classes == labels == unbraid.encode(model, files).classes
    assert unbraid.search(model, files[17], array, top=1)[0].index == 17
    assert unbraid.translate(model, array[:3], Image.open(files[9]), out=tmp_path) == 3
    options = {"metrics": ["swaps"], "samples": 16, "objects": True}
    expected = unbraid.evaluate(model, chairs, **options)["control_style"]
    (scores,) = unbraid.compare([model], array, labels=labels, **options).runs
    assert scores["control_style"] == expected


def test_every_command_has_its_function():
    for command in app.registered_commands:
        assert callable(getattr(unbraid, command.callback.__name__))
    assert all(getattr(unbraid, name) for name in unbraid.__all__)
