import functools
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from typer.testing import CliRunner

import unbraid
from unbraid.cli import app
from unbraid.data.synthetic.chairs import write_chairs

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """A cache of its own, and one thread, here and in child processes."""
    os.environ["UNBRAID_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def chairs(tmp_path_factory):
    """Eight chairs in six poses, one folder a chair."""
    folder = tmp_path_factory.mktemp("data") / "chairs"
    write_chairs(folder, 8, size=32, azimuths=6, elevations=(20,))
    return folder


@pytest.fixture(scope="session")
def trained(chairs, tmp_path_factory):
    """A function from a method's name to its finished run folder. Do not change the folder."""
    root = tmp_path_factory.mktemp("runs")

    @functools.cache
    def run(method):
        unbraid.train(chairs, root / method, method=method, preset="tiny", steps=16, device="cpu")
        return root / method

    return run


@pytest.fixture
def command():
    """Runs `unbraid` in this process, and returns its exit code, stdout and stderr."""
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
