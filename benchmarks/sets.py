"""The data sets that the studies make, from DATA's archives and from nothing."""

import io
import random
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from scipy.io import loadmat
from sklearn.datasets import load_sample_images

from unbraid.data.synthetic.chairs import write_chairs

_UNSEEN_CARS, _SIDE = 20, 64
_PHOTOS = "astronaut", "brick", "chelsea", "coffee", "grass", "gravel", "rocket"


def chairs(data: Path, out: Path, hard: bool = False) -> None:
    write_chairs(out / "train", 163, azimuths=12, hard=hard)
    write_chairs(out / "test", 30, azimuths=12, first=163, hard=hard)


def cats(data: Path, out: Path) -> None:
    with tarfile.open(data / "afhq.tar") as archive:
        archive.extractall(out, [m for m in archive if "/train/cat/" in m.name], filter="data")


def cluttered_cars(data: Path, out: Path) -> None:
    """Each view on its own piece of a photo that a package ships. .masks has the unseen cars'."""
    photos = [*load_sample_images().images, *(getattr(skimage.data, name)() for name in _PHOTOS)]
    photos, draw = [Image.fromarray(photo).convert("RGB") for photo in photos], random.Random(0)
    with tarfile.open(data / "cars3d.tar") as archive:
        files = sorted((m for m in archive if m.name.endswith(".mat")), key=lambda m: m.name)
        unseen = draw.sample(files, _UNSEEN_CARS)
        for file in files:
            car = loadmat(io.BytesIO(archive.extractfile(file).read()))
            for turn, tilt in np.ndindex(car["mask"].shape[2:]):
                name = Path(Path(file.name).stem, f"az{15 * turn:03d}_el{6 * tilt:02d}.png")
                scene = _piece(draw.choice(photos), draw)
                mask = Image.fromarray(255 * car["mask"][..., turn, tilt])
                scene.paste(Image.fromarray(car["im"][..., turn, tilt]), mask=mask)
                made = {"test": scene, ".masks": mask} if file in unseen else {"train": scene}
                for folder, image in made.items():
                    (out / folder / name).parent.mkdir(parents=True, exist_ok=True)
                    image.save(out / folder / name, compress_level=1)


def _piece(photo: Image.Image, draw: random.Random) -> Image.Image:
    side = draw.uniform(0.25, 0.8) * min(photo.size)
    left, top = (draw.uniform(0, length - side) for length in photo.size)
    return photo.resize((_SIDE, _SIDE), box=(left, top, left + side, top + side), reducing_gap=1)


MADE: dict[str, Callable[[Path, Path], None]] = {
    "chairs": chairs,
    "hard-chairs": partial(chairs, hard=True),
    "cats": cats,
    "cluttered-cars": cluttered_cars,
}
