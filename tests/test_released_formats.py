"""Folders that a release wrote must open, whole, in every later one. Never regenerate these."""

import shutil
from pathlib import Path

import pytest
import torch
from runs import logged
from safetensors.torch import load_file

import unbraid

FORMATS = sorted((Path(__file__).parent / "fixtures").glob("format-*"))
CHAIRS = FORMATS[0] / "chairs"
MODELS = [file.parent for folder in FORMATS for file in sorted(folder.glob("*/model.safetensors"))]


@pytest.mark.parametrize("folder", MODELS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_model_gives_its_recorded_outputs(folder):
    method = folder.name
    recorded = load_file(folder.parent / "outputs.safetensors")
    model = unbraid.load(folder, "cpu")
    made = model.encode(CHAIRS).present()
    made["translated"] = model.translate(CHAIRS / "chair_000", CHAIRS / "chair_001")
    if model.classes:
        made["to"] = model.translate(CHAIRS / "chair_000", to="chair_002")
    expected = {
        name.removeprefix(f"{method}."): value
        for name, value in recorded.items()
        if name.startswith(f"{method}.")
    }
    torch.testing.assert_close(made, expected, atol=1e-4, rtol=1e-4)
    assert len(model.training_hashes) == 12


@pytest.mark.parametrize("folder", FORMATS, ids=lambda path: path.name)
def test_an_unfinished_run_opens_and_resumes_to_its_recorded_outputs(folder, tmp_path):
    run = shutil.copytree(folder / "unfinished", tmp_path / "run")
    assert unbraid.load(run, "cpu").steps == 5
    model = unbraid.train(CHAIRS, run, config=folder / "settings.toml", device="cpu")
    assert [line["step"] for line in logged(run)] == list(range(1, 13))
    torch.testing.assert_close(
        model.translate(CHAIRS / "chair_000", CHAIRS / "chair_001"),
        load_file(folder / "outputs.safetensors")["resumed"],
        atol=5e-3,  # Other processors round differently.
        rtol=0,
    )
