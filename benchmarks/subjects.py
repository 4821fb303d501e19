"""Finding subjects: python benchmarks/subjects.py DATA PHOTOS {boxes,folder,training} [KIND...]

DATA holds celeba.tar, afhq.tar, cars3d.tar and animal_faces.tar. PHOTOS is a folder of photographs
with no face, animal or car. True answers are made by placing aligned images on pieces of those.
"""

import argparse
import csv
import io
import math
import random
import statistics
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import processor
from measuring import unbraid as command
from PIL import Image, ImageOps
from scipy.io import loadmat

import unbraid
from unbraid import Box

# The archive, its images, and the side of their frame.
KINDS = {
    "faces": ("celeba.tar", "img_align_celeba/", 128),
    "cats": ("afhq.tar", "train/cat/", 128),
    "cars": ("cars3d.tar", "_mesh.mat", 64),
    "cut-out cars": ("cars3d.tar", "_mesh.mat", 64),
}
RELATED = ("WolfHead", "TigerHead", "LionHead", "DogHead")
TESTED, TRAINED, SCENE = 200, 2000, (800, 600)


def members(archive: Path, *parts: str) -> Iterator[io.BytesIO]:
    with tarfile.open(archive) as files:
        for file in sorted(files.getmembers(), key=lambda file: file.name):
            if file.isfile() and any(part in file.name for part in parts):
                yield io.BytesIO(files.extractfile(file).read())


def aligned(data: Path, kind: str) -> list[Image.Image]:
    """Shuffled, but cars in the archive's order, so that the last are other models."""
    archive, part, _ = KINDS[kind]
    if "cars" not in kind:
        files = list(members(data / archive, part))
        return [Image.open(file) for file in random.Random(0).sample(files, len(files))]
    images, draw = [], random.Random(0)
    for car in map(loadmat, members(data / archive, part)):
        for _ in range(6):
            azimuth, elevation = draw.randrange(24), draw.randrange(4)
            images.append(Image.fromarray(car["im"][..., azimuth, elevation]))
            if kind == "cut-out cars":
                images[-1].putalpha(Image.fromarray(255 * car["mask"][..., azimuth, elevation]))
    return images


def framed(image: Image.Image, side: int) -> Image.Image:
    left, top = (image.width - side) // 2, (image.height - side) // 2
    return image.convert("RGB").crop((left, top, left + side, top + side))


class Scenes:
    def __init__(self, folder: Path) -> None:
        files = sorted(folder.rglob("*.jpg"))
        self.photos = [
            ImageOps.fit(Image.open(file).convert("RGB"), (1000, 1000)) for file in files
        ]
        self.draw = random.Random(1)

    def empty(self) -> Image.Image:
        width = self.draw.uniform(550, 1000)
        left, top = self.draw.uniform(0, 1000 - width), self.draw.uniform(0, 1000 - 0.75 * width)
        box = left, top, left + width, top + 0.75 * width
        return self.draw.choice(self.photos).resize(SCENE, box=box)

    def showing(self, image: Image.Image, frame: int) -> tuple[Image.Image, Box]:
        """The frame takes from a sixth to two thirds of the scene's shorter side."""
        side = SCENE[1] * math.exp(self.draw.uniform(math.log(1 / 6), math.log(2 / 3)))
        image = ImageOps.scale(image, side / frame)
        scene, room = self.empty(), (SCENE[0] - image.width, SCENE[1] - image.height)
        left, top = (self.draw.randint(min(0, spare), max(0, spare)) for spare in room)
        scene.paste(image, (left, top), image if image.mode == "RGBA" else None)
        return scene, Box(left + image.width / 2, top + image.height / 2, side, side)


def boxes(data: Path, scenes: Scenes, kind: str, work: Path) -> None:
    """With a model: the boxes, the refusals, the time, and what happens to framed pictures."""
    images, frame = aligned(data, kind), KINDS[kind][2]
    unseen = images[-TESTED:]
    training = [framed(image, frame) for image in images[:-TESTED][:TRAINED]]
    model = unbraid.train(training, work / "run", preset="tiny", size=64, steps=8, find=True)
    cases = [scenes.showing(image, frame) for image in unseen]
    found = [model.find(scene) for scene, _ in cases]
    overlaps = [f.box.overlap(box) if f else 0 for f, (_, box) in zip(found, cases, strict=True)]
    report("overlap of 0.7 or more", np.mean(np.array(overlaps) >= 0.7))
    report("overlap of 0.5 or more", np.mean(np.array(overlaps) >= 0.5))
    report("refused with a subject", found.count(None) / len(found))
    report("refused without one", np.mean([not model.find(scenes.empty()) for _ in range(100)]))
    if kind == "cats":
        others = [Image.open(file) for file in members(data / "animal_faces.tar", *RELATED)][::5]
        refused = [not model.find(scenes.showing(other, 80)[0]) for other in others]
        report("refused with a dog, wolf, lion or tiger", np.mean(refused))

    seconds = []
    for scene, _ in cases[:15]:
        large = scene.resize((4000, 3000))
        start = time.perf_counter()
        model.find(large)
        seconds.append(time.perf_counter() - start)
    print(f"  seconds for 12 megapixels: {statistics.median(seconds):.3f}")

    plain = [framed(image, frame) for image in unseen]
    refused = [is_refused(model, picture) for picture in plain]
    report("framed pictures refused", sum(refused) / len(plain))
    plain = [picture for picture, left_out in zip(plain, refused, strict=True) if not left_out]
    paces, seen = [], []
    for reader in (model.finding(False), model.finding(False), model):
        start = time.perf_counter()
        seen.append(reader.read(plain))
        paces.append(1000 * (time.perf_counter() - start) / len(plain))
    report(
        "framed pictures used as they are", (seen[1] == seen[2]).flatten(1).all(1).float().mean()
    )
    print(f"  milliseconds to read one: {paces[2]:.2f}, and {paces[1]:.2f} with --no-find")


def is_refused(model: unbraid.Model, picture: Image.Image) -> bool:
    try:
        model.read(picture)
    except unbraid.UnbraidError:
        return True
    return False


def scatter(images: list[Image.Image], frame: int, scenes: Scenes, folder: Path) -> list[Box]:
    folder.mkdir()
    truths = []
    for number, image in enumerate(images):
        scene, box = scenes.showing(image, frame)
        scene.save(folder / f"{number}.jpg", quality=92)
        truths.append(box)
    return truths


def folder(data: Path, scenes: Scenes, kind: str, work: Path) -> None:
    """From an uncropped folder alone, through the command."""
    truths = scatter(aligned(data, kind)[:1000], KINDS[kind][2], scenes, work / "photos")
    seconds, memory = command("crop", work / "photos", "--out", work / "crops", output=work / "log")
    errors = []
    with (work / "crops" / "crops.csv").open() as table:
        for row in csv.DictReader(table):
            true, side = truths[int(Path(row["source"]).stem)], float(row["width"])
            x, y = float(row["left"]) + side / 2 - true.x, float(row["top"]) + side / 2 - true.y
            errors.append(np.array([x, y, side]) / true.side)
    usual = np.median(errors, axis=0)
    off = np.abs(errors - usual) / usual[2]
    report("alike in place and size", np.sum((off < (0.1, 0.1, 0.2)).all(axis=1)) / len(truths))
    print(f"  {len(truths) / seconds:.1f} photos a second, in {memory:.2f} GB")


def training(data: Path, scenes: Scenes, kind: str, work: Path) -> None:
    """Models of equally many steps, from scattered images and from the aligned ones."""
    images, frame = aligned(data, kind)[:TRAINED], KINDS[kind][2]
    scatter(images, frame, scenes, work / "scattered")
    (work / "aligned").mkdir()
    for number, image in enumerate(images):
        framed(image, frame).save(work / "aligned" / f"{number}.jpg", quality=95)
    for name in ("aligned", "scattered"):
        options = {"steps": 2000, "holdout": 0.12, "set": ["detail.share=0"]}
        model = unbraid.train(work / name, work / f"{name}-run", **options)
        metrics = ["kid", "mirror", *["faces"] * (kind == "faces")]
        scores = unbraid.evaluate(model, metrics=metrics, faces=kind == "faces")
        for metric in ("kid", "mirror", "yaw_error", "yaw_error_style_copy", "faces_detected"):
            if metric in scores:
                score = scores[metric]
                print(f"  {name} {metric}: {score.value:.3f} ({score.low:.3f} to {score.high:.3f})")


def report(what: str, share: float) -> None:
    print(f"  {what}: {float(share):.1%}", flush=True)


def main() -> None:
    studies = {study.__name__: study for study in (boxes, folder, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("study", choices=studies)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--keep", type=Path, help="A folder in which to leave the runs and crops.")
    options = parser.parse_args()
    print(processor())
    for kind in options.kinds:
        print(kind, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            work = (options.keep or Path(scratch)) / kind
            work.mkdir(parents=True)
            studies[options.study](options.data, Scenes(options.photos), kind, work)


if __name__ == "__main__":
    main()
