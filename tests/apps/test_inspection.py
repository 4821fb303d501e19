import json
import shutil

import numpy as np
import pytest
from PIL import Image

import unbraid
from unbraid.data.synthetic.chairs import render_chairs


def test_python_and_the_command_find_the_same(command, chairs):
    found = unbraid.inspect(chairs, size=32)
    assert found.to_dict() == json.loads(command("inspect", chairs, "--size", 32, "--json").stdout)
    assert (found.to_dict()["splits"]["train"], found.to_dict()["set_aside"]) == (44, 4)
    assert "48 (44 to train on, 0 held out, 4 set aside)" in str(found)
    assert "only 44" in found.cautions[0]
    assert f"Caution: {found.cautions[0]}" in command("inspect", chairs).stdout


def test_images_in_memory_are_inspected_and_their_labels_stay_text(tmp_path):
    images = render_chairs([0, 0, 1, 1], [0, 90, 0, 90], [20] * 4, 32)
    labels, out = ["<script>", "<script>", "b", "b"], tmp_path / "sheet.jpg"
    found = unbraid.inspect(images, labels=labels, size=32, out=out)
    assert found.to_dict()["classes"] == {"<script>": 2, "b": 2}
    assert "&lt;script&gt;" in found._repr_html_()
    assert "<script>" not in found._repr_html_()
    with Image.open(out) as sheet:
        assert (sheet.format, sheet.size) == ("JPEG", (2 + 4 * 34, 36))


def test_the_sheet_never_replaces_an_input(chairs, tmp_path):
    data = shutil.copytree(chairs, tmp_path / "data")
    picture = next(data.rglob("*.png"))
    before = picture.read_bytes()
    with pytest.raises(unbraid.UnbraidError, match="an input"):
        unbraid.inspect(data, out=picture, force=True)
    assert picture.read_bytes() == before


def test_broad_classes_are_planned_for_overlord_without_a_download(tmp_path, monkeypatch):
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    images = np.random.default_rng(0).integers(256, size=(140, 16, 16, 3), dtype=np.uint8)
    found = unbraid.inspect(images, labels=["a", "b"] * 70, size=16).to_dict()
    assert (found["train"]["method"], found["downloads"]) == ("overlord", ["resnet18.a1_in1k"])
