"""A model that has learned its subject, given photos."""

import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from runs import config, train
from skimage import data

import unbraid
from unbraid import Box, UnbraidError
from unbraid.data.synthetic.chairs import render_chairs
from unbraid.subject.features import PatchFeatures


@pytest.fixture(scope="module")
def model(finding_run):
    return unbraid.load(finding_run, "cpu")


def test_the_subject_is_found_with_its_mask(model, scene):
    photo, (true,) = scene((340, 120, 130))
    found = model.find(photo)
    assert found.box.overlap(true) > 0.7
    assert (found.count, found.box.tilt) == (1, 0)
    rows, columns = found.mask.shape
    assert found.mask[rows // 2, columns // 2] > 0.5 > found.mask[0, 0]


def test_a_translation_can_keep_the_content_images_backdrop(model, scene, command, tmp_path):
    photo = model.read(scene((300, 200, 200))[0])
    plain, kept = (model.translate(photo, photo, keep_backdrop=keep) for keep in (False, True))

    def distance(first, second, rows, columns):
        return (first - second)[..., rows, columns].abs().mean()

    corner, middle = slice(3), slice(photo.shape[2] // 2 - 2, photo.shape[2] // 2 + 2)
    assert distance(kept, photo, corner, corner) < 0.3 * distance(plain, photo, corner, corner)
    assert distance(kept, plain, middle, middle) < 0.3 * distance(photo, plain, middle, middle)

    scene((300, 200, 200))[0].save(file := tmp_path / "photo.png")
    words = ["--content", file, "--style", file, "--keep-backdrop", "--out", tmp_path / "kept.png"]
    assert command("translate", model.folder, *words).exit_code == 0
    assert (model.finding(False).read(tmp_path / "kept.png") - kept).abs().max() < 0.02


def test_a_photo_is_read_as_its_crop_unless_finding_is_off(model, scene, tmp_path):
    photo, _ = scene((380, 100, 150))
    photo.save(tmp_path / "photo.png")
    alone = model.read(photo.crop((305, 25, 455, 175)))
    assert torch.equal(model.read(photo), model.read(tmp_path / "photo.png"))
    assert (model.read(photo) - alone).abs().mean() < 0.12
    assert (model.finding(False).read(photo) - alone).abs().mean() > 0.3
    assert torch.equal(model.read(np.array(photo)), model.finding(False).read(photo))
    assert not torch.equal(model.encode(photo).content, model.encode(photo, find=False).content)


def test_framed_pictures_are_used_as_they_are_and_with_no_search(finding_run, monkeypatch):
    model = unbraid.load(finding_run, "cpu")
    small, large = (
        [Image.fromarray(chair) for chair in render_chairs([60, 61], [0, 120], [20, 20], side)]
        for side in (64, 300)
    )
    assert torch.equal(model.read(large), model.finding(False).read(large))
    monkeypatch.setattr(PatchFeatures, "__call__", None)
    assert torch.equal(model.read(small), model.finding(False).read(small))


def test_a_picture_with_no_subject_is_refused_or_skipped(finding_run, scene, command, tmp_path):
    (tmp_path / "in").mkdir()
    scene()[0].save(tmp_path / "in" / "grass.png")
    scene((200, 200, 160))[0].save(tmp_path / "in" / "chair.png")
    alone = ["views", finding_run, tmp_path / "in" / "grass.png", "--out", tmp_path / "views.png"]
    refused = command(*alone)
    assert refused.exit_code == 1
    assert "grass.png: no subject" in refused.stderr
    assert not (tmp_path / "views.png").exists()
    assert command(*alone, "--no-find").exit_code == 0
    ended = command("encode", finding_run, tmp_path / "in", "--out", tmp_path / "codes.npz")
    assert "grass.png: no subject" in ended.stderr
    assert np.load(tmp_path / "codes.npz")["paths"].tolist() == ["chair.png"]


def test_of_several_the_most_prominent_is_taken_and_another_can_be_chosen(model, scene, capsys):
    photo, (small, large) = scene((90, 100, 120), (330, 220, 220))
    assert model.find(photo).box.overlap(large) > 0.6
    assert model.find(photo, subject=2).box.overlap(small) > 0.6
    first = model.encode(photo)
    assert "several subjects" in capsys.readouterr().err
    assert not torch.equal(model.encode(photo, subject=2).content, first.content)
    with pytest.raises(UnbraidError, match="no subject number 3"):
        model.encode(photo, subject=3)


def test_a_saved_model_finds_with_no_download_and_names_a_lost_file(
    model, scene, tmp_path, monkeypatch
):
    photo, _ = scene((200, 200, 160))
    expected = model.find(photo)
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    saved = model.save(tmp_path / "saved")
    assert unbraid.load(saved).find(photo) == expected
    (saved / "features.safetensors").unlink()
    with pytest.raises(UnbraidError, match=r"features\.safetensors is missing"):
        unbraid.load(saved).find(photo)


def test_offline_a_run_says_what_it_leaves_out(framed_chairs, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    model = train(framed_chairs, tmp_path / "run", preset="small", size=16, steps=3)
    assert "not look for its subject, since the weights" in capsys.readouterr().err
    assert config(tmp_path / "run")["find"] is False
    with pytest.raises(UnbraidError, match="has not learned to find"):
        model.find(Image.new("RGB", (64, 64)))
    with pytest.raises(UnbraidError, match="dinov2"):
        train(framed_chairs, tmp_path / "other", find=True)


def boxes_in(folder):
    with (folder / "crops.csv").open() as table:
        rows = list(csv.DictReader(table))
    for row in rows:
        left, top, width, height, tilt = (
            float(row[name]) for name in ("left", "top", "width", "height", "tilt")
        )
        yield row["file"], Box(left + width / 2, top + height / 2, width, height, tilt)


def test_crop_like_a_model_keeps_names_and_overwrites_nothing(
    finding_run, scene, command, tmp_path
):
    photos, out = tmp_path / "photos", tmp_path / "out"
    (photos / "sub").mkdir(parents=True)
    photo, (true,) = scene((150, 200, 160))
    photo.save(photos / "sub" / "=a.png")
    photo.resize((960, 720)).save(photos / "sub" / "=a.jpg")
    words = ["crop", photos, "--like", finding_run, "--size", 96]
    assert command(*words, "--out", out).exit_code == 0
    found = dict(boxes_in(out))
    assert found["sub/=a.png"].overlap(true) > 0.7
    assert found["sub/=a.jpg.png"].overlap(true.scaled(2)) > 0.7
    assert [Image.open(out / name).size for name in found] == [(96, 96)] * 2
    assert "already exists" in command(*words, "--out", out).stderr
    assert "is inside" in command(*words, "--out", photos / "crops").stderr


def test_crop_like_one_image_finds_a_tilted_subject(tmp_path):
    astronaut = Image.fromarray(data.astronaut())
    astronaut.crop((145, 30, 305, 190)).save(tmp_path / "like.png")
    (tmp_path / "in").mkdir()
    astronaut.rotate(-25, Image.Resampling.BILINEAR, center=(225, 110)).save(tmp_path / "in/a.png")
    assert unbraid.crop(tmp_path / "in", tmp_path / "out", like=tmp_path / "like.png") == 1
    ((_, box),) = boxes_in(tmp_path / "out")
    assert box.overlap(Box(225, 110, 160, 160)) > 0.8
    assert box.tilt == pytest.approx(25, abs=5)


def test_crop_learns_the_subject_from_the_photos_alone(uncropped, tmp_path, capsys):
    folder, truths = uncropped
    assert unbraid.crop(folder, tmp_path, size=64) == 12
    assert "stars.jpg: no subject" in capsys.readouterr().err
    found = {name.replace(".png", ".jpg"): box for name, box in boxes_in(tmp_path)}
    for name, box in found.items():  # Each crop is centred on its chair, and holds all of it.
        true = truths[name]
        assert max(abs(box.x - true.x), abs(box.y - true.y)) < 0.15 * box.side
        assert 0.9 < box.side / true.side < 2
        assert box.tilt == 0


def test_train_aligns_uncropped_photos_and_opens_the_same_crops_again(
    uncropped, tmp_path, monkeypatch, capsys
):
    folder, run = uncropped[0], tmp_path / "run"
    inspection = unbraid.inspect(folder, preset="tiny", find=True)
    assert inspection.to_dict()["left_out"] == ["a/stars.jpg"]
    model = train(folder, run, find=True)
    assert "12 of them were cropped" in capsys.readouterr().err
    assert config(run)["align"] is True
    crops = model.dataset().everything
    coloured = crops.images(range(12)).std(1) > 0.03  # The photos are grey, but for the chairs.
    whole = model.finding(False).read([folder / name for name in crops.names]).std(1) > 0.03
    assert coloured.float().mean() > 2 * whole.float().mean()
    assert torch.equal(model.read(folder / crops.names[0]), crops.images([0]))

    # Moved, with another cache and no weights, the run needs no search.
    moved = shutil.copytree(folder, tmp_path / "moved")
    monkeypatch.setenv("UNBRAID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    monkeypatch.setattr(PatchFeatures, "__call__", None)
    train(moved, run, steps=16, extend=True)
    assert len(list(run.rglob("features.safetensors"))) == 2
    shutil.copy(moved / "a" / "0.jpg", moved / "b" / "new.jpg")
    with pytest.raises(UnbraidError, match="the data differs"):
        train(moved, run, find=True)


def test_framed_and_unrelated_sets_are_left_alone(tmp_path):
    chairs = render_chairs(range(8), range(0, 360, 45), [20] * 8, 192)
    names = [
        "astronaut",
        "coffee",
        "rocket",
        "grass",
        "hubble_deep_field",
        "coins",
        "page",
        "brick",
    ]
    for images in (chairs, [getattr(data, name)() for name in names]):
        pictures = [Image.fromarray(image) for image in images]
        plan = unbraid.inspect(pictures, preset="tiny", find=True).to_dict()["train"]
        assert (plan["find"], plan["align"]) == (True, False)
    with pytest.raises(UnbraidError, match="no subject in common"):
        unbraid.crop(pictures, tmp_path / "crops")


def test_fine_tuning_frames_new_photos_as_the_old_model_does(
    finding_run, model, uncropped, tmp_path
):
    tuned = unbraid.train(uncropped[0], tmp_path / "run", from_model=finding_run, steps=6)
    crops = tuned.dataset().everything
    assert torch.equal(model.read(uncropped[0] / crops.names[0]), crops.images([0]))
    assert tuned.locator.checksum == model.locator.checksum
