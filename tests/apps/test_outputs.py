"""What commands may overwrite, and which format a name gets."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
from PIL import ExifTags, Image
from runs import snapshot

import unbraid
from unbraid import UnbraidError
from unbraid.files import atomic_write
from unbraid.pictures.files import save_animation, save_picture

A, B = "photos/chair_000/az000_el20.png", "photos/chair_001/az060_el20.png"
SCORE = "--metrics reconstruction_l1 --samples 16"


@pytest.fixture
def typed(command, trained, chairs, tmp_path, monkeypatch):
    """Runs a line in a folder that holds `run` and `photos`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained("lord"), "run")
    shutil.copytree(chairs, "photos")
    return lambda line: command(*shlex.split(line))


@pytest.fixture
def belongings(typed):
    shutil.make_archive("photos", "zip", "photos")
    shutil.copytree("run", "other")
    rows = [f"{p.parent.name}/{p.name},{p.parent.name}" for p in Path("photos").glob("*/*.png")]
    for table in ("l.csv", "photos/inside.csv"):
        Path(table).write_text("\n".join(["file,chair", *rows]))
    Image.new("RGB", (8, 8)).save("other/previews/first.png")
    for folder in ("onnx", "views"):
        Path(folder).mkdir()
    Path("soft.png").symlink_to(B)
    Path("hard.png").hardlink_to(B)
    Path("linked").symlink_to("photos/chair_001")
    Path("weights.npz").hardlink_to("run/model/model.safetensors")
    Path("table.html").symlink_to("l.csv")
    Path("onnx/encoder.onnx").symlink_to("../other/checkpoint.safetensors")
    Path("views/view-001.png").hardlink_to(A)


def test_force_replaces_no_input_and_no_file_of_a_run(typed, belongings, tmp_path):
    before = snapshot(tmp_path)
    for line in (
        "encode run photos.zip --out photos.zip",
        "encode run photos --out run/model/model.safetensors",
        "encode run photos --out weights.npz",
        "encode run photos --out photos/inside.csv",
        "encode run photos --out other/metrics.jsonl",
        f"translate run --content {A} --to chair_001 --out {A}",
        f"translate run --content {A} --style {B} --out soft.png",
        f"grid run --content {A} --style photos --out {B}",
        f"grid run --content {A} --style photos --out hard.png",
        f"grid run --content {A} --style photos --out linked/az060_el20.png",
        f"grid run --content {A} --style {B} --out other/previews/first.png",
        f"interpolate run {A} soft.png --out {B}",
        f"search run {A} --in photos --out {B}",
        f"views run {A} --count 2 --out views",
        "export run --out onnx",
        "evaluate run photos --labels l.csv --report l.csv",
        "evaluate run photos --labels l.csv:chair --report table.html",
        "evaluate run --report other/model/README.md",
        "compare run --data photos --labels inside.csv:chair --csv photos/inside.csv",
    ):
        ended = typed(f"{line} --force")
        assert ended.exit_code == 1 and "never overwritten" in ended.stderr, line
    assert snapshot(tmp_path) == before


def test_python_is_guarded_too(typed):
    with pytest.raises(UnbraidError, match="never overwritten"):
        unbraid.views("run", Image.open(A), 2, out=A, force=True)
    comparison = unbraid.compare(["run"], "photos", metrics=["mirror"], samples=16)
    with pytest.raises(UnbraidError, match="never overwritten"):
        comparison.write_csv("run/metrics.jsonl")


def test_force_replaces_an_earlier_output_among_the_data_or_in_a_run(typed):
    for line in (
        f"grid run --content photos/chair_000 --style {B} --out photos/chair_000/grid.png",
        f"grid run --content {A} --style {B} --out run/grid.png",
        "encode run photos --out photos/codes.csv",
        f"evaluate run photos {SCORE} --report photos/scores.md",
    ):
        codes = [typed(f"{line} {more}").exit_code for more in ("", "", "--force")]
        assert codes == [0, 1, 0], line


def test_an_output_that_is_read_as_content_is_an_input(typed):
    typed(f"views run {A} --count 2 --out made")
    ended = typed(f"grid run --content made --style {B} --out made/view-001.png --force")
    assert "never overwritten" in ended.stderr


@pytest.mark.parametrize(
    ("suffix", "kind"), [("jpg", "JPEG"), ("JPEG", "JPEG"), ("webp", "WEBP"), ("gif", "GIF")]
)
def test_the_suffix_decides_the_format(typed, suffix, kind):
    for number, line in enumerate(
        (
            f"translate run --content {A} --style {B}",
            f"grid run --content {A} --style {B}",
            f"search run {A} --in photos",
            f"views run {A} --count 3",
            f"interpolate run {A} {B}",
        )
    ):
        assert typed(f"{line} --out {number}.{suffix}").exit_code == 0
        picture = Image.open(f"{number}.{suffix}")
        assert picture.format == kind
        assert kind == "GIF" or picture.getexif()[ExifTags.Base.Software] == "unbraid"


def test_an_animated_webp_keeps_every_frame_exactly(tmp_path):
    frames = torch.tensor([0, 51, 255]).view(3, 1, 1, 1).expand(3, 3, 8, 8) / 255
    save_animation(frames, tmp_path / "a.webp")
    with Image.open(tmp_path / "a.webp") as clip:
        greys = [clip.seek(n) or clip.convert("RGB").getpixel((0, 0))[0] for n in range(3)]
    assert greys == [0, 51, 255]


def test_a_known_suffix_that_cannot_be_written_is_refused(typed, tmp_path):
    before = set(tmp_path.iterdir())
    translate = f"translate run --content {A} --style {B}"
    for line in (
        *(f"{translate} --out a.{end}" for end in ("mp4", "MKV", "zip", "tar.gz", "pdf", "tif")),
        f"translate run --content photos --style {B} --out a.jpg",
        f"views run {A} --out a.mov",
        "encode run photos --out a.parquet",
        "export run --out a.onnx",
        "demo --out a.zip",
        "evaluate run --report a.pdf",
        "compare run --csv a.xlsx",
    ):
        assert typed(line).exit_code == 1, line
    assert set(tmp_path.iterdir()) == before
    for folder in ("made.v2", "strength0.5"):
        assert typed(f"{translate} --out {folder}").exit_code == 0
        assert Path(folder, "pairs.csv").is_file()


@pytest.mark.parametrize(
    ("name", "most"), [("a.gif", 65_535), ("a.jpg", 65_500), ("a.webp", 16_383)]
)
def test_a_picture_too_wide_for_its_format_is_refused(name, most, tmp_path):
    save_picture(torch.zeros(3, 1, most), tmp_path / name)
    with pytest.raises(UnbraidError, match=f"at most {most:,}"):
        save_picture(torch.zeros(3, 1, most + 1), tmp_path / name)
    assert Image.open(tmp_path / name).size == (most, 1)


def test_an_animation_too_wide_is_refused_before_it_is_drawn(typed):
    ended = typed("translate run --content photos" + " --style photos" * 43 + " --out a.gif")
    assert "66,048 x 32" in ended.stderr


@pytest.mark.parametrize("words", ["--out a --out b", "--out a --strength 1 --strength=.5"])
def test_a_repeat_that_would_lose_a_result_is_refused(typed, words):
    ended = typed(f"translate run --content {A} --style {B} {words}")
    assert ended.exit_code == 2
    assert "was given 2 times" in ended.stderr


@pytest.mark.parametrize("refusals", [2, 99])
def test_windows_is_given_time_to_let_go_of_a_file(refusals, tmp_path, monkeypatch):
    (path := tmp_path / "held.txt").write_text("old")
    attempts, replace = iter(range(refusals)), Path.replace

    def held(source, target):
        if next(attempts, None) is not None:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    message = ""
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(Path, "replace", held)
        patch.setattr("time.sleep", lambda seconds: None)
        try:
            with atomic_write(path) as partial:
                partial.write_text("new")
        except UnbraidError as error:
            message = str(error)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new" if refusals == 2 else "old"]
    assert ("another program has it open" in message) == (refusals == 99)
