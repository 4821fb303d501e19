import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from runs import train, weights

import unbraid
from unbraid import UnbraidError
from unbraid.model.detail import detailed, moved
from unbraid.pictures.files import to_pil

GREEN, BLUE = (30, 150, 40), (30, 40, 170)


def pixels(picture):
    return np.asarray(picture).astype(int)


def mouth(picture):
    """How light the place of the mouth is."""
    x, y = picture.width // 2, round(0.625 * picture.height)
    return pixels(picture)[y - 3 : y + 3, x - 6 : x + 6].mean()


@pytest.fixture
def photo(draw_badge, tmp_path):
    """Wider than the model's square, with a place in its metadata."""
    whole, exif = Image.new("RGB", (900, 300), (235, 235, 235)), Image.Exif()
    whole.paste(draw_badge(-0.03, colour=GREEN, side=300), (300, 0))
    whole.paste(Image.effect_noise((100, 300), 60), (0, 0))
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    whole.save(tmp_path / "me.png", exif=exif)
    return tmp_path / "me.png"


def test_repose_moves_the_subject_and_nothing_else(model, photo, draw_badge, centre_of):
    poses = [draw_badge(x, colour=BLUE) for x in (0.05, -0.06)]
    right, left = model.repose(photo, like=poses)
    assert centre_of(right) == pytest.approx(0.05, abs=0.02)
    assert centre_of(left) == pytest.approx(-0.06, abs=0.02)
    assert right.size == (900, 300) and right.getpixel((465, 140)) == GREEN
    assert np.array_equal(pixels(right)[:, :150], pixels(Image.open(photo))[:, :150])


def test_a_strength_of_0_gives_the_photo_back(model, photo, draw_badge):
    (posed,) = model.repose(photo, like=draw_badge(0.05), strength=0)
    for made in (posed, model.edit(photo, to="open", strength=0)):
        assert np.array_equal(pixels(made), pixels(Image.open(photo)))


def test_edit_draws_what_no_flow_can_give(model, draw_badge):
    shut = draw_badge(colour=GREEN, side=128)
    opened = model.edit(shut, to="open")
    assert mouth(opened) > mouth(shut) + 40
    assert np.abs(pixels(opened)[:20] - pixels(shut)[:20]).max() < 8


def test_files_say_that_they_were_altered_and_not_where(badge_run, photo, command, tmp_path):
    for name in ("made.jpg", "made.png", "made.webp"):
        assert (
            command("edit", badge_run, photo, "--to", "open", "--out", tmp_path / name).exit_code
            == 0
        )
        made = Image.open(tmp_path / name)
        exif = made.getexif()
        said = made.info.get("Description") or exif[ExifTags.Base.ImageDescription]
        assert "Altered" in said and made.size == (900, 300)
        assert not exif.get_ifd(ExifTags.IFD.GPSInfo)


def test_a_folder_goes_into_one_pose(badge_run, draw_badge, centre_of, command, tmp_path):
    (tmp_path / "all" / "sub").mkdir(parents=True)
    draw_badge(-0.04, side=100).save(tmp_path / "all" / "a.jpg")
    draw_badge(0, side=150).save(tmp_path / "all" / "sub" / "b.png")
    (tmp_path / "all" / "torn.png").write_bytes(b"\x89PNG")
    draw_badge(0.04).save(tmp_path / "pose.png")
    words = "repose", badge_run, tmp_path / "all", "--like", tmp_path / "pose.png"
    assert "torn.png" in command(*words, "--out", tmp_path / "out").stderr
    for name, side in (("a.png", 100), ("sub/b.png", 150)):
        made = Image.open(tmp_path / "out" / name)
        assert made.width == side and centre_of(made) == pytest.approx(0.04, abs=0.02)
    assert "already exists" in command(*words, "--out", tmp_path / "out").stderr
    assert "never overwritten" in command(*words, "--out", tmp_path / "all", "--force").stderr


def test_the_mirror_image_serves_for_the_far_side(model, draw_badge, monkeypatch):
    photo, like = draw_badge(-0.06, colour=GREEN), draw_badge(0.06, colour=BLUE)
    photo.paste((0, 0, 255), (0, 0, 6, 64))
    monkeypatch.setattr("unbraid.model.detail._MIRRORING", 0)
    translator = detailed(model.translator)
    source = translator.source(translator.read(model.read(photo)))
    wanted = translator.poses(model.read(like))

    def blue_columns():
        made, _ = moved(translator.detail, source, source.images, wanted, source.redrawn, None)
        return made[0].diff(dim=0)[1].mean(0) > 0.5

    assert blue_columns()[-1] and not blue_columns()[:16].any()
    monkeypatch.setattr(translator.detail, "mirrors", False)
    assert blue_columns()[0] and not blue_columns()[16:].any()


def test_out_of_reach_another_photo_serves_or_else_the_generator(
    model, draw_badge, monkeypatch, caplog
):
    monkeypatch.setattr("unbraid.model.detail._SMEARING", 1e-3)
    photo, other = draw_badge(-0.05, colour=GREEN), draw_badge(0.05, colour=BLUE)
    (made,) = model.repose(photo, like=other, also=[other])
    assert np.abs(pixels(made)[32, 36] - BLUE).max() < 4 and "reach" not in caplog.text
    (made,) = model.repose(photo, like=other)
    codes = model.encode(photo).replace(content=model.encode(other).content)
    drawing = to_pil(model.decode(codes)[0]).resize((64, 64))
    assert np.abs(pixels(made) - pixels(drawing))[10:-10, 10:-10].mean() < 3
    assert "out of the photo's reach" in caplog.text


@pytest.mark.parametrize(
    ("to", "message"),
    [
        ("opne", "no class or attribute 'opne'"),
        (["open", "not_open"], "cannot be both"),
        ([], "Give"),
    ],
)
def test_a_wrong_attribute_is_named(model, photo, to, message, tmp_path):
    with pytest.raises(UnbraidError, match=message):
        unbraid.edit(model, photo, to=to, out=tmp_path / "made.png")
    assert not list(tmp_path.glob("*made*"))


def test_a_model_without_the_stage_says_so(trained, photo):
    with pytest.raises(UnbraidError, match="has no detail stage"):
        unbraid.load(trained("lord")).repose(photo, like=photo)


@pytest.fixture(scope="module")
def kin(chairs, tmp_path_factory):
    run = tmp_path_factory.mktemp("kin") / "run"
    return train(chairs, run, "kin", steps=16, set=["detail.share=1", "detail.batch_size=4"])


def test_translations_keep_the_style_pictures_pixels_at_any_size(kin, draw_badge):
    content, style = draw_badge(colour=BLUE), draw_badge(colour=GREEN, side=200)
    made = kin.translate(content, style, size=200)
    assert np.abs(pixels(to_pil(made[0])) - pixels(style)).mean() < 2
    plain = kin.translate(content, style, detail=False)
    codes = kin.encode(style).replace(content=kin.encode(content).content)
    assert torch.equal(plain, kin.decode(codes))
    assert kin.translate(content, style, size=20, detail=False).shape == (1, 3, 20, 20)
    walk = unbraid.interpolate(kin, content, style, "object", steps=3, size=64)
    assert [to_pil(image).getpixel((32, 34)) for image in walk[::2]] == [BLUE, GREEN]
    assert unbraid.views(kin, style, 2, size=48).shape == (2, 3, 48, 48)
    assert unbraid.grid(kin, content, style, size=48).shape == (3, 102, 102)
    with pytest.raises(UnbraidError, match="model's proportions"):
        kin.translate(content, style, size="100x200")


def test_with_only_a_broad_class_to_swap_the_content_picture_stays(model, draw_badge):
    shut, opened = draw_badge(colour=GREEN), draw_badge(0.05, True, BLUE)
    made = to_pil(model.translate(shut, opened, size=64)[0])
    assert np.abs(pixels(made)[18, 32] - GREEN).max() < 8
    unchanged = model.translate(shut, to="open", only="label", strength=0)
    assert torch.allclose(unchanged, model.read(shut), atol=1e-4)
    assert torch.equal(
        model.translate(shut, to="open"), model.translate(shut, to="open", detail=False)
    )


@pytest.mark.parametrize("method", ["dismo", "lord", "overlord"])
def test_the_stage_leaves_the_codes_as_they_were(method, chairs, tmp_path):
    plain = train(chairs, tmp_path / "plain", method, steps=12)
    changes = ["detail.share=1e-6", "detail.batch_size=4"]
    both = train(chairs, tmp_path / "both", method, steps=13, set=changes)
    assert weights(tmp_path / "plain") != weights(tmp_path / "both")
    theirs = both.module.state_dict()
    assert all(torch.equal(theirs[name], one) for name, one in plain.module.state_dict().items())


def test_evaluation_reports_both(kin, chairs):
    scores = unbraid.evaluate(kin, chairs, metrics=["transfer_l1", "same_object"], samples=16)
    assert scores["detail_same_object"].value > scores["same_object"].value
    assert scores["detail_transfer_l1"].value != scores["transfer_l1"].value


def test_the_onnx_example_uses_the_stage(kin, draw_badge, tmp_path):
    content, style = tmp_path / "content.png", tmp_path / "style.png"
    draw_badge(0.04, colour=BLUE).save(content)
    draw_badge(colour=GREEN, side=96).save(style)
    unbraid.export(kin, tmp_path / "onnx")
    words = tmp_path / "onnx" / "translate.py", content, style, tmp_path / "made.png", "96"
    subprocess.run([sys.executable, *words], check=True)
    wanted = to_pil(kin.translate(content, style, size=96)[0])
    assert np.abs(pixels(Image.open(tmp_path / "made.png")) - pixels(wanted)).mean() < 1


@pytest.mark.parametrize("values", [("1", "-1"), ("1", "0"), ("TRUE", "FALSE"), ("yes", "No")])
def test_several_attributes_make_classes_that_name_them(values, draw_badge, tmp_path):
    rows = ["file,Open,Kind"]
    for number in range(8):
        draw_badge(number / 100).save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png,{values[number % 2]},{'ab'[number // 4]}")
    (tmp_path / "table.csv").write_text("\n".join(rows))
    changes = ["detail.share=1", "detail.batch_size=2"]
    made = train(tmp_path, tmp_path / "run", labels="table.csv:Open, Kind", steps=6, set=changes)
    assert set(made.classes) == {f"{a},Kind={b}" for a in ("Open", "not_Open") for b in "ab"}
    translator = made.require_detail()
    poses = translator.poses(made.read(tmp_path / "0.png"))
    moved = (translator.with_traits(poses, ("Open",)) != poses)[0].nonzero().flatten()
    assert moved[moved >= translator.detail.pose_size].tolist() == sorted(
        translator.attributes[0].values()
    )


def test_where_a_class_is_the_object_the_style_picture_supplies_it(draw_badge, tmp_path):
    images = [draw_badge(n / 400, colour=(GREEN, BLUE)[n % 2], side=32) for n in range(24)]
    changes = ["detail.share=1e-6", "detail.batch_size=2", "data.aside=0"]
    made = train(images, tmp_path / "run", labels=["a", "b"] * 12, steps=200, set=changes)
    green, blue = made.read(images[0]), made.read(images[1])
    assert torch.allclose(made.translate(green, blue), blue, atol=0.02)
    drawn = made.translate(green, to="b", only="label", detail=False)
    assert torch.equal(made.translate(green, to="b", only="label"), drawn)
