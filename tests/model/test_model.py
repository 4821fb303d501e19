import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from runs import edit_json, train

import unbraid
from unbraid import Codes, UnbraidError
from unbraid.data.imageset import to_bytes


@pytest.fixture(scope="module")
def model(trained):
    return unbraid.load(trained("overlord"), "cpu")


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained("lord") / "model", tmp_path / "copy")


@pytest.fixture(scope="module")
def pair(chairs):
    return chairs / "chair_000/az000_el20.png", chairs / "chair_001/az060_el20.png"


def test_every_form_of_an_image_gives_the_same_codes(model, pair):
    pixels = np.array(Image.open(pair[0]))[None]
    tensor = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    for form in (str(pair[0]), [pair[0]], Image.open(pair[0]), pixels, tensor):
        torch.testing.assert_close(model.encode(form).content, model.encode(pair[0]).content)


def test_a_translation_takes_all_but_content_from_the_style_image(model, pair):
    a, b = map(model.encode, pair)
    assert torch.equal(model.translate(*pair), model.decode(Codes(a.content, b.style, b.label)))
    label, style = Codes(a.content, a.style, b.label), Codes(a.content, b.style, a.label)
    assert torch.equal(model.translate(*pair, only="label"), model.decode(label))
    assert torch.equal(model.translate(*pair, only="style"), model.decode(style))


def test_strength_moves_along_the_line_between_the_codes(model, pair):
    own, target = model.encode(pair[0]), model.class_codes("chair_003")
    for strength in (0, 0.5, 1.5):
        codes = own.replace(label=own.label + strength * (target.label - own.label))
        edited = model.translate(pair[0], to="chair_003", only="label", strength=strength)
        torch.testing.assert_close(edited, model.decode(codes))


def test_a_single_image_is_broadcast_and_unequal_counts_are_refused(model, chairs, pair):
    many = model.translate(chairs / "chair_000", pair[1])
    torch.testing.assert_close(many[:1], model.translate(*pair))
    assert len(model.translate(pair[0], chairs / "chair_001")) == 6
    with pytest.raises(UnbraidError, match="6 content and 2 style"):
        model.translate(chairs / "chair_000", list(pair))


def test_a_class_has_one_code_and_as_many_styles_as_asked_for(model, chairs):
    codes = model.class_codes("chair_002", 20)
    assert len(codes.style.unique(dim=0)) == 20
    trained = [chairs / name for name in model.dataset().train.names if "chair_002" in name]
    mean = model.encode(trained).label.mean(0)
    torch.testing.assert_close(codes.label, mean.expand(20, -1))


def test_a_few_photos_act_as_a_class(model, chairs, pair):
    mean = model.encode(chairs / "chair_004").label.mean(0, keepdim=True)
    made = model.translate(pair[0], chairs / "chair_004", average=True, only="label")
    torch.testing.assert_close(made, model.decode(model.encode(pair[0]).replace(label=mean)))


def test_mistakes_in_translating(model, trained, pair):
    with pytest.raises(UnbraidError, match="nearest are 'chair_007'"):
        model.translate(pair[0], to="Chair 7")
    with pytest.raises(UnbraidError, match="without classes"):
        unbraid.load(trained("dismo")).translate(pair[0], to="chair_000")
    with pytest.raises(UnbraidError, match="no style code"):
        unbraid.load(trained("lord")).translate(*pair, only="style")
    with pytest.raises(UnbraidError, match="needs content of N x 8"):
        model.decode(Codes(torch.zeros(1, 3)))


def test_the_model_holds_no_training_image(folder, chairs):
    stored = (folder / "model.safetensors").read_bytes()
    image = unbraid.data.inputs.as_images(chairs / "chair_000", unbraid.load(folder).framing)
    assert to_bytes(image)[0, 16].numpy().tobytes() not in stored
    assert {file.name for file in folder.iterdir()} == {
        "README.md",
        "config.json",
        "model.safetensors",
        "verdict.json",
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(format_version=99, novelty=1), "newer unbraid"),
        (lambda c: c.pop("format_version"), "no format_version"),
        (lambda c: c.pop("framing"), "framing is missing"),
        (lambda c: c.update(method="os.system"), "no method 'os.system'"),
        (lambda c: c["framing"].update(size=10**9), "framing.size"),
        (lambda c: c["settings"].update(content_size=10**12), "content_size"),
        (lambda c: c["settings"]["generator"].update(hidden=[4096] * 10**4), "generator.hidden"),
        (lambda c: c["settings"]["generator"].update(widths=[4096] * 12), "does not describe"),
        (lambda c: c["settings"]["encoder"].update(kind="builtins.eval"), "encoder.kind"),
        (lambda c: c["classes"].pop(), "does not describe"),
    ],
)
def test_a_hostile_or_newer_config_is_refused(folder, change, message):
    edit_json(folder / "config.json", change)
    with pytest.raises(UnbraidError, match=message):
        unbraid.load(folder)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-3] + b"..."]
)
def test_a_damaged_file_is_named(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(UnbraidError, match=f"{name} is damaged"):
        unbraid.load(folder)


def test_loading_never_unpickles(folder, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (folder / "model.safetensors").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(UnbraidError, match="damaged"):
        unbraid.load(folder)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("method", ["dismo", "kin", "lord", "overlord"])
def test_fitted_codes_redraw_a_picture_better_whatever_its_batch(method, chairs, tmp_path):
    model = train(chairs, tmp_path, method, steps=80)
    images, fitting, before = (
        model.read(chairs / "chair_000")[:3],
        model.fitting(25),
        model.checksum(),
    )
    codes = fitting.encode(images)
    errors = [(model.decode(some) - images).abs().mean() for some in (codes, model.encode(images))]
    assert errors[0] < errors[1]
    torch.testing.assert_close(
        fitting.encode(images[:1]).content, codes.content[:1], atol=0.05, rtol=0
    )
    assert model.checksum() == before != fitting.checksum()
    assert all(weight.grad is None for weight in model.module.parameters())
