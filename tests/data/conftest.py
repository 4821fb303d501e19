import zlib

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def make(tmp_path):
    """Write small images, each of a colour that follows from its name. Returns their folder."""

    def write(*names, root="data", size=(8, 8), colour=None):
        for name in names:
            path = tmp_path / root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            own = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, 3)
            Image.new("RGB", size, colour or tuple(own.tolist())).save(path, format="PNG")
        return tmp_path / root

    return write


@pytest.fixture
def load():
    """Open a data set at 8 pixels."""
    from unbraid.data.dataset import DataSettings, open_dataset
    from unbraid.data.framing import Framing

    return lambda path, **settings: open_dataset(path, Framing(size=8), DataSettings(**settings))


@pytest.fixture
def labels_of():
    def by_name(images):
        return {n: images.classes[i] for n, i in zip(images.names, images.labels, strict=True)}

    return by_name
