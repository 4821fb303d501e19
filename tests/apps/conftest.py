from fractions import Fraction

import pytest
from PIL import Image
from runs import train

from unbraid.pictures.clips import save_clip


@pytest.fixture(scope="session")
def detail_run(chairs, tmp_path_factory):
    """A detail stage that has only begun to learn, which is enough to change pixels."""
    run = tmp_path_factory.mktemp("detail") / "run"
    train(chairs, run, steps=40, set=["detail.share=2", "detail.batch_size=8", "detail.width=12"])
    return run


@pytest.fixture(scope="session")
def turning(chairs, tmp_path_factory):
    """A clip of a chair in six poses."""
    path, files = tmp_path_factory.mktemp("clip") / "turn.mp4", chairs.glob("chair_001/*.png")
    frames = [(Fraction(n, 10), Image.open(file)) for n, file in enumerate(sorted(files))]
    save_clip(frames, Fraction(10), path)
    return path
