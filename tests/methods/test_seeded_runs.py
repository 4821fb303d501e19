"""A short seeded run of each main method, against a recording.

A change that is meant to alter training records the file anew; any other must pass as it is.
"""

from pathlib import Path

import pytest
import torch
from runs import train
from safetensors.torch import load_file

FIXTURES = Path(__file__).parents[1] / "fixtures"
CHAIRS = FIXTURES / "format-1" / "chairs"


@pytest.mark.parametrize("method", ["kin", "dismo", "lord", "overlord"])
def test_a_seeded_run_gives_its_recorded_translations(method, tmp_path):
    model = train(
        CHAIRS, tmp_path, method, steps=24, holdout=0.25, set={"runtime.precision": "fp32"}
    )
    torch.testing.assert_close(
        model.translate(CHAIRS / "chair_000", CHAIRS / "chair_001")[:2],
        load_file(FIXTURES / "seeded-runs.safetensors")[method],
        atol=5e-3,  # Other processors round differently.
        rtol=0,
    )
