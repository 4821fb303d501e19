"""Folders that a release wrote must open, whole, in every later one. Never regenerate these."""

import shutil
from pathlib import Path

import pytest
import torch
from runs import logged
from safetensors.torch import load_file

import unbraid

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
CHAIRS = FORMAT_1 / "chairs"


@pytest.mark.parametrize("method", ["dismo", "lord", "overlord"])
def test_a_model_gives_its_recorded_outputs(method):
    recorded = load_file(FORMAT_1 / "outputs.safetensors")
    model = unbraid.load(FORMAT_1 / method, "cpu")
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


def test_an_unfinished_run_opens_and_resumes_to_its_recorded_outputs(tmp_path):
    run = shutil.copytree(FORMAT_1 / "unfinished", tmp_path / "run")
    assert unbraid.load(run, "cpu").steps == 5
    model = unbraid.train(CHAIRS, run, config=FORMAT_1 / "settings.toml", device="cpu")
    assert [line["step"] for line in logged(run)] == list(range(1, 13))
    torch.testing.assert_close(
        model.translate(CHAIRS / "chair_000", CHAIRS / "chair_001"),
        load_file(FORMAT_1 / "outputs.safetensors")["resumed"],
        atol=5e-3,  # Other processors round differently.
        rtol=0,
    )
