import functools
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image
from runs import train
from skimage import data
from typer.testing import CliRunner

import unbraid
from unbraid import Box
from unbraid.cli import app
from unbraid.data.synthetic.chairs import render_chairs, write_chairs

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


@pytest.fixture(scope="session")
def scene():
    """A function that puts unseen chairs, each with its x, y and side, on a photo of grass.
    With `card`, each keeps its white backdrop."""

    def draw(*places, first=50, texture=data.grass, card=True):
        photo = Image.fromarray(texture()).convert("RGB").resize((480, 360))
        for number, (x, y, side) in enumerate(places, first):
            (chair,) = render_chairs([number], [30 * number], [20], 128)
            opaque = np.where((chair < 250).any(axis=2) | card, 255, 0).astype(np.uint8)
            chair = Image.fromarray(np.dstack([chair, opaque])).resize((side, side))
            photo.paste(chair, (x - side // 2, y - side // 2), chair)
        return photo, [Box(x, y, side, side) for x, y, side in places]

    return draw


@pytest.fixture(scope="session")
def framed_chairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("framed") / "chairs"
    write_chairs(folder, 8, size=64, azimuths=6, elevations=(20,))
    return folder


@pytest.fixture(scope="session")
def finding_run(framed_chairs, tmp_path_factory):
    run = tmp_path_factory.mktemp("finding") / "run"
    train(framed_chairs, run, find=True)
    return run


@pytest.fixture(scope="session")
def uncropped(scene, tmp_path_factory):
    """Twelve photos of chairs in two classes and one of none, with each chair's true box."""
    folder, random, truths = tmp_path_factory.mktemp("uncropped"), np.random.default_rng(0), {}
    for number in range(12):
        place = (*random.integers((100, 100, 110), (380, 260, 190)).tolist(),)
        texture = (data.grass, data.gravel, data.brick)[number % 3]
        name = f"{'ab'[number % 2]}/{number}.jpg"
        photo, (truths[name],) = scene(place, first=number, texture=texture, card=False)
        (folder / name).parent.mkdir(exist_ok=True)
        photo.save(folder / name, quality=95)
    Image.fromarray(data.hubble_deep_field()).save(folder / "a" / "stars.jpg")
    return folder, truths
