"""The docs against the program."""

import logging
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import unbraid
from unbraid.console import logger

ROOT = Path(__file__).resolve().parents[1]


def test_the_tutorial_runs(chairs, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(chairs, "photos")
    shutil.copy(chairs / "chair_000" / "az060_el20.png", "pose.png")
    shutil.copy(chairs / "chair_001" / "az120_el20.png", "object.png")
    page = (ROOT / "docs" / "tutorial.md").read_text()
    for kind, block in re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL):
        if kind == "python":
            exec(block, {})
        for line in block.splitlines() if kind == "sh" else ():
            ended = command(*shlex.split(line.replace("--minutes 10", "--steps 20"))[1:])
            assert ended.exit_code == 0, (line, ended.stderr)
    promised = re.findall(r'(?:--out |--report |save\(")([\w.-]+)', page)
    assert len(promised) == 9
    assert all(Path(name).exists() for name in promised)


def test_the_notebook_runs(chairs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(chairs, "photos")
    page, names, shown = (ROOT / "docs" / "notebook.md").read_text(), {}, []
    try:
        for cell in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            *lines, last = cell.replace("minutes=2", "steps=12").splitlines()
            exec("\n".join(lines), names)
            shown.append(exec(last, names) if " = " in last else eval(last, names))
    finally:
        logger.setLevel(logging.INFO)
    _, preview, translated, means, matches, fitted, comparison, saved = shown
    assert all(picture._repr_png_() for picture in (preview, translated, fitted))
    assert list(means.index) == sorted(folder.name for folder in chairs.glob("chair_*"))
    assert matches[0].index == 0
    assert names["codes"].content.grad.any()
    assert "<table" in comparison._repr_html_()
    assert r"reconstruction\_l1" in Path("table.tex").read_text()
    assert saved.config.settings["content_size"] == 16


def test_the_commands_for_uncropped_photos_run(uncropped, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, truths = uncropped
    shutil.copytree(folder, "photos")
    box = truths["a/0.jpg"]
    corners = np.add([box.x, box.y] * 2, np.repeat([-0.5, 0.5], 2) * box.side)
    Image.open(folder / "a/0.jpg").crop(corners.tolist()).save("example.png")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "subjects.md").read_text(), re.DOTALL)
    for line in "".join(blocks).replace("--minutes 10", "--steps 6").splitlines():
        ended = command(*shlex.split(line)[1:])
        assert ended.exit_code == 0, (line, ended.stderr)
    for out, side in (("crops", 256), ("like-the-model", 64), ("like-the-example", 128)):
        assert Image.open(f"{out}/a/0.png").size == (side, side)


@pytest.fixture
def task_inputs(chairs, tmp_path, monkeypatch):
    """A working directory with every file that the task pages ask the reader for."""
    import av

    monkeypatch.chdir(tmp_path)
    shutil.copytree(chairs, "photos")
    for animal, chair in (("cat", "chair_000"), ("dog", "chair_001")):
        shutil.copytree(chairs / chair, f"animals/{animal}")
    photos = sorted(Path("photos").glob("*/*.png"))
    for name, photo in zip(("me", "pose", "cat", "dog"), photos[::7], strict=False):
        Image.open(photo).convert("RGB").save(f"{name}.jpg")
    mouths = zip(photos, cycle(["smiling", "serious"]))
    rows = (f"{photo.as_posix()},{mouth}\n" for photo, mouth in mouths)
    Path("attributes.csv").write_text("file,mouth\n" + "".join(rows))
    with av.open("moving.mp4", "w") as clip:
        stream = clip.add_stream("libx264", 12, width=32, height=32)
        for photo in photos[:3]:
            clip.mux(stream.encode(av.VideoFrame.from_image(Image.open(photo))))
        clip.mux(stream.encode())


@pytest.mark.parametrize("page", sorted((ROOT / "docs/tasks").glob("*.md")), ids=lambda p: p.stem)
def test_a_task_page_runs(page, task_inputs, command):
    lines = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    # Unlike the default preset, tiny has no detail stage of its own accord.
    detail = "" if "detail.share=0" in lines else " --set detail.share=1"
    for line in lines.replace("--minutes 10", f"--steps 12 --preset tiny{detail}").splitlines():
        ended = command(*shlex.split(line)[1:])
        assert ended.exit_code == 0, (line, ended.stderr)
    promised = re.findall(r"--(?:out|report|csv) (\S+)", lines)
    assert promised and all(Path(name).exists() for name in promised)


def test_the_citation_is_of_this_release_and_its_papers_are_in_the_docs():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert citation["version"] == unbraid.__version__
    page = (ROOT / "docs" / "citing.md").read_text()
    assert all(paper["title"] in page for paper in citation["references"])


def test_the_example_method_trains_and_is_scored(chairs, tmp_path):
    page = (ROOT / "docs" / "adding-a-method.md").read_text()
    program, commands = re.findall(r"```(?:sh|python)\n(.*?)```", page, re.DOTALL)
    (tmp_path / "swap.py").write_text(program)
    shutil.copytree(chairs, tmp_path / "photos")
    for line in commands.replace("--minutes 5", "--steps 20").splitlines():
        words = [sys.executable, *shlex.split(line)[1:]]
        ended = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
    assert "run (swap)" in ended.stdout
    assert "reconstruction_l1" in ended.stdout


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["reference"](), "Run docs/make_reference.py"


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
                ]
                assert anchor in slugs, (page, anchor)
