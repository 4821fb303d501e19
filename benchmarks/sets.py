"""The data sets that the studies make, from DATA's archives and from nothing."""

import io
import random
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from scipy.io import loadmat
from sklearn.datasets import load_sample_images

from unbraid.data.synthetic.chairs import write_chairs
from unbraid.pictures.files import to_pil
from unbraid.shape.drawing import draw as drawn
from unbraid.shape.voxels import read_voxels

_UNSEEN_CARS, _SIDE = 20, 64
_PHOTOS = "astronaut", "brick", "chelsea", "coffee", "grass", "gravel", "rocket"


def chairs(data: Path, out: Path, hard: bool = False) -> None:
    write_chairs(out / "train", 163, azimuths=12, hard=hard)
    write_chairs(out / "test", 30, azimuths=12, first=163, hard=hard)


def many_chairs(data: Path, out: Path) -> None:
    write_chairs(out / "train", 3000, azimuths=12, elevations=[15])
    write_chairs(out / "test", 30, azimuths=12, elevations=[15], first=3000)


def modelnet(data: Path, out: Path) -> None:
    """Real designs of chairs, in dull colours on a blue backdrop, in 40 views each."""
    draw, azimuths = random.Random(0), range(0, 360, 18)
    with tarfile.open(data / "modelnet_chairs.tar") as archive:
        files = sorted((m for m in archive if m.name.endswith("_1.mat")), key=lambda m: m.name)
        for number, file in enumerate(draw.sample(files, 80)):
            voxels = read_voxels(file.name, archive.extractfile(file).read(), "auto")
            paint = torch.tensor([draw.uniform(0.3, 0.9) for _ in range(3)])[:, None, None]
            chair = out / ("train" if number < 60 else "test") / f"chair_{number:03d}"
            chair.mkdir(parents=True)
            for tilt in (10, 35):
                for turn, image in zip(azimuths, drawn(voxels, azimuths, tilt, _SIDE), strict=True):
                    behind = ((image[2] - 0.4) / 0.6).clamp(0, 1)  # The wood has little blue.
                    light = (image[0] - behind) / 0.85
                    scene = light * paint + behind * torch.tensor([0.2, 0.35, 0.7])[:, None, None]
                    to_pil(scene).save(chair / f"az{turn:03d}_el{tilt}.png")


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
    "many-chairs": many_chairs,
    "modelnet": modelnet,
    "cats": cats,
    "cluttered-cars": cluttered_cars,
}
