"""translate, grid, encode, inspect and demo, as typed."""

import csv
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from runs import snapshot

import unbraid
from unbraid.data.imageset import to_bytes
from unbraid.files import distinct_stems


@pytest.fixture
def translate(command, trained, tmp_path):
    def run(*words, out="out", method="overlord"):
        return command("translate", trained(method), *words, "--out", tmp_path / out)

    return run


def pairs(folder):
    with (folder / "pairs.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def assert_shows(file, image):
    assert np.abs(np.array(Image.open(file), int) - to_bytes(image)[0].numpy()).max() <= 1


def test_every_content_meets_every_style_in_natural_order(translate, trained, chairs, tmp_path):
    (tmp_path / "frames").mkdir()
    for number, file in zip((10, 2, 1), (chairs / "chair_000").iterdir(), strict=False):
        shutil.copy(file, tmp_path / "frames" / f"f{number}.png")
    styles = [chairs / f"chair_00{n}/az000_el20.png" for n in (1, 2)]
    done = translate("--content", tmp_path / "frames", "--style", styles[0], "--style", styles[1])
    assert done.exit_code == 0
    rows = pairs(tmp_path / "out")
    assert [row["content"] for row in rows[::2]] == ["f1.png", "f2.png", "f10.png"]
    assert rows[3]["output"] == "f2__chair_002_az000_el20.png"
    model = unbraid.load(trained("overlord"))
    for row in rows:
        expected = model.translate(tmp_path / "frames" / row["content"], chairs / row["style"])
        assert_shows(tmp_path / "out" / row["output"], expected)


def test_nothing_is_overwritten_without_force(translate, command, trained, chairs, tmp_path):
    images = ("--content", chairs / "chair_000", "--style", chairs / "chair_001")
    for words in (
        ("translate", trained("lord"), *images, "--out", tmp_path / "out"),
        ("translate", trained("lord"), *images, "--out", tmp_path / "a.gif"),
        ("grid", trained("lord"), *images, "--out", tmp_path / "a.png"),
        ("encode", trained("lord"), chairs, "--out", tmp_path / "a.npz"),
        ("inspect", chairs, "--out", tmp_path / "b.png"),
    ):
        assert command(*words).exit_code == 0
        before, again = snapshot(tmp_path), command(*words)
        assert (again.exit_code, snapshot(tmp_path)) == (1, before)
        assert "--force" in again.stderr
        assert command(*words, "--force").exit_code == 0


def test_samples_of_a_class(translate, chairs, tmp_path):
    words = ("--content", chairs / "chair_000/az000_el20.png", "--to", "chair_003", "--samples", 9)
    assert translate(*words).exit_code == 0
    rows = pairs(tmp_path / "out")
    assert [(row["class"], row["sample"]) for row in rows[-1:]] == [("chair_003", "9")]
    assert len({(tmp_path / "out" / row["output"]).read_bytes() for row in rows}) == 9
    assert "Without a style code" in translate(*words, out="lord", method="lord").stderr


def test_a_gif_has_a_frame_for_each_content(translate, chairs, tmp_path):
    translate("--content", chairs / "chair_000", "--to", "chair_001", "--samples", 2, out="a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.size) == (6, (64, 32))


def test_odd_names_stay_text(translate, chairs, tmp_path):
    (tmp_path / "odd").mkdir()
    for name in ("=1+1.png", "é [猫].png", "é [猫].PNG"):
        shutil.copy(chairs / "chair_000/az000_el20.png", tmp_path / "odd" / name)
    assert translate("--content", tmp_path / "odd", "--to", "chair_001").exit_code == 0
    assert {row["content"] for row in pairs(tmp_path / "out")} == {
        "'=1+1.png",
        "é [猫].png",
        "é [猫].PNG",
    }
    assert len(list((tmp_path / "out").glob("*.png"))) == 3


@given(st.lists(st.text("aA_-2./", max_size=5) | st.text(min_size=100, max_size=130), max_size=8))
def test_output_names_never_collide_or_escape(names):
    stems = distinct_stems(names)
    files = {f"{a}__{b}.png".casefold() for a in stems for b in stems}
    assert len(files) == len(names) ** 2
    assert all("/" not in name and not name.startswith(".") for name in files)
    assert all(len(stem.encode()) < 120 for stem in stems)


def test_writing_beside_the_data_neither_hides_it_nor_adds_to_it(
    command, trained, chairs, tmp_path
):
    data = shutil.copytree(chairs / "chair_000", tmp_path / "data")
    for out in (data, data / "made"):
        command("translate", trained("lord"), "--content", data, "--to", "chair_001", "--out", out)
    assert len(list(data.rglob("*.png"))) == 18
    assert json.loads(command("inspect", tmp_path, "--json").stdout)["images"] == 6


def test_the_grid_has_content_across_and_style_down(command, trained, chairs, tmp_path):
    content, style = chairs / "chair_000", chairs / "chair_001/az000_el20.png"
    out = tmp_path / "grid.png"
    command("grid", trained("dismo"), "--content", content, "--style", style, "--out", out)
    grid = Image.open(out)
    assert grid.size == (2 + 7 * 34, 2 + 2 * 34)
    grid.crop((70, 36, 102, 68)).save(tmp_path / "cell.png")
    expected = unbraid.load(trained("dismo")).translate(content / "az060_el20.png", style)
    assert_shows(tmp_path / "cell.png", expected)


def test_encode_writes_plain_arrays(command, trained, chairs, tmp_path):
    command("encode", trained("lord"), chairs, "--out", tmp_path / "codes.npz")
    arrays = np.load(tmp_path / "codes.npz", allow_pickle=False)
    assert set(arrays) == {"paths", "content", "label"}
    one = unbraid.load(trained("lord")).encode(chairs / arrays["paths"][17])
    np.testing.assert_allclose(arrays["label"][17], one.label[0], atol=1e-3)


def test_inspect_reports_what_train_would_do(command, chairs, tmp_path):
    for split, chair in (("train/a", 0), ("train/b", 1), ("val/a", 0)):
        shutil.copytree(chairs / f"chair_00{chair}", tmp_path / split)
    (tmp_path / "train/b/[broken].jpg").write_bytes(b"")
    before = snapshot(tmp_path)
    found = json.loads(command("inspect", tmp_path, "--json").stdout)
    assert snapshot(tmp_path) == before
    assert (found["splits"], found["classes"]) == ({"train": 12, "heldout": 6}, {"a": 6, "b": 6})
    assert found["sizes"] == {"32x32": 18}
    assert [entry["file"] for entry in found["skipped"]] == ["train/b/[broken].jpg"]
    assert len(found["duplicates_across_splits"]) == 6
    assert found["train"]["method"] == "lord"
    side = found["train"]["framing"]["size"]
    assert Image.open(found["contact_sheet"]).size == (2 + 12 * (side + 2), side + 4)
    text = command("inspect", tmp_path).stdout
    assert "train/b/[broken].jpg" in text
    assert f"{found['train']['minutes']:g} minutes" in text


def test_the_demo_needs_no_download_and_can_be_repeated(command, tmp_path, monkeypatch):
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path / "none"))
    for _ in range(2):
        assert command("demo", "--out", tmp_path, "--steps", 4).exit_code == 0
    assert Image.open(tmp_path / "grid.png").size == (2 + 9 * 66, 2 + 7 * 66)
    assert Image.open(tmp_path / "animation.gif").n_frames == 36
    assert "something else" in command("demo", "--out", tmp_path / "chairs").stderr
