import numpy as np
import pytest
from PIL import Image, ImageDraw
from runs import train

import unbraid


def badge(x=0.0, open_=False, colour=(200, 60, 40), side=64):
    """A disc with two eyes, `x` of the side from the centre, and a mouth that may be open."""
    picture = Image.new("RGB", (256, 256), (235, 235, 235))
    draw, centre = ImageDraw.Draw(picture), 128 + 256 * x
    draw.ellipse((centre - 75, 53, centre + 75, 203), colour)
    for eye in (-30, 30):
        draw.ellipse((centre + eye - 13, 90, centre + eye + 13, 116), "black")
    if open_:
        draw.rectangle((centre - 36, 144, centre + 36, 176), "white")
    return picture.resize((side, side), Image.Resampling.LANCZOS)


@pytest.fixture(scope="session")
def draw_badge():
    return badge


@pytest.fixture(scope="session")
def badge_run(tmp_path_factory):
    """A model that has learned to move a badge sideways, and knows it open from shut."""
    random, run = np.random.default_rng(0), tmp_path_factory.mktemp("badges") / "run"
    images = [
        badge(random.uniform(-0.07, 0.07), number % 2, tuple(random.integers(40, 170, 3)), 32)
        for number in range(200)
    ]
    changes = ["detail.share=2", "detail.batch_size=8", "detail.width=12", "detail.pose_size=2"]
    train(images, run, labels=["not_open", "open"] * 100, steps=900, size=32, set=changes)
    return run


@pytest.fixture(scope="session")
def model(badge_run):
    return unbraid.load(badge_run, "cpu")


@pytest.fixture(scope="session")
def centre_of():
    """How far the coloured pixels are from the middle, in shares of the height."""

    def measure(picture):
        columns = (np.ptp(np.asarray(picture, float), axis=2) > 40).sum(0)
        middle = np.average(np.arange(len(columns)) + 0.5, weights=columns)
        return (middle - picture.width / 2) / picture.height

    return measure


@pytest.fixture(scope="session")
def write_clip():
    import av

    def write(path, pictures, rate=12):
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", rate)
            stream.width, stream.height = pictures[0].size
            for picture in pictures:
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
            container.mux(stream.encode())
        return path

    return write
