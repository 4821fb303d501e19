"""Train the trial runs of docs/verdict.md, grade them, and print its tables.

    python benchmarks/verdicts.py DATA [TRIAL]...

DATA holds the archives that studies.py names, and DreamBooth's `dataset` folder. Finished runs are
kept in --work, each with a swap grid: look at it before you trust what the trial says it is.
"""

import argparse
import random
import shutil
import tarfile
from pathlib import Path

import numpy as np
from measuring import CODES_ALONE, WITH_DETAIL
from measuring import unbraid as command
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch import Tensor

import unbraid
from unbraid.data.dataset import open_dataset
from unbraid.data.framing import Framing
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.evaluation.verdict import judge
from unbraid.pictures.files import save_picture
from unbraid.pictures.sheets import swap_grid

SOUND, DOUBTFUL, USELESS = "sound", "doubtful", "useless"
CARS, CELEBA, ANIMALS, SHOES = "cars3d.tar", "celeba.tar", "animal_faces.tar", "edges2shoes.tar"
SMILING, NONE = "--labels list_attr_celeba.txt:Smiling --holdout 0.11", "--labels none"
SHUFFLED = "--labels SHUFFLED"

# How its grid looks (model-labelled), data, method, steps, and options beyond `--size 32`.
TRIALS = {
    "chairs": (SOUND, "chairs", "lord", 1500, "--holdout 0.09"),
    "chairs-kin": (SOUND, "chairs", "kin", 1200, NONE),
    "eight-chairs": (SOUND, "eight-chairs", "lord", 1200, ""),
    "cars-lord": (SOUND, CARS, "lord", 1000, "--holdout 0.11"),
    "cars-kin": (SOUND, CARS, "kin", 1000, "--holdout 0.11"),
    "people": (SOUND, CELEBA, "lord", 1500, "--holdout 0.11"),
    "people-kin": (SOUND, CELEBA, "kin", 1200, NONE),
    "smile-lord": (SOUND, CELEBA, "lord", 4300, SMILING),
    "smile-overlord": (SOUND, CELEBA, "overlord", 1200, SMILING),
    "cats": (SOUND, "2000-cats", "kin", 1200, "--holdout 0.05"),
    "cats-64": (SOUND, "2000-cats", "kin", 1500, "--holdout 0.05 --size 64"),
    "cats-dismo": (SOUND, "2000-cats", "dismo", 2000, "--holdout 0.05"),
    "animals-overlord": (SOUND, ANIMALS, "overlord", 1000, "--holdout 0.1"),
    "animals-64": (SOUND, ANIMALS, "overlord", 1500, "--size 64"),
    "shoes-overlord": (DOUBTFUL, SHOES, "overlord", 600, ""),
    "shoes": (DOUBTFUL, SHOES, "lord", 1000, ""),
    "animals-lord": (DOUBTFUL, ANIMALS, "lord", 2000, "--holdout 0.1"),
    "cats-300": (DOUBTFUL, "300-cats", "kin", 1500, "--holdout 0.1"),
    "people-200": (DOUBTFUL, CELEBA, "lord", 200, "--holdout 0.11"),
    "chairs-150": (USELESS, "chairs", "lord", 150, "--holdout 0.09"),
    "chairs-brief": (USELESS, "chairs", "lord", 40, "--holdout 0.09"),
    "cars-brief": (USELESS, CARS, "lord", 40, "--holdout 0.11"),
    "people-brief": (USELESS, CELEBA, "lord", 40, "--holdout 0.11"),
    "cats-brief": (USELESS, "2000-cats", "kin", 60, "--holdout 0.05"),
    "cats-200": (USELESS, "2000-cats", "kin", 200, ""),
    "cats-80": (USELESS, "80-cats", "kin", 800, ""),
    "few-cats": (USELESS, "24-cats", "kin", 500, "--holdout 0.15"),
    "pets": (USELESS, "pets", "lord", 1500, "--holdout 0.1"),
    "pets-aside": (USELESS, "pets", "lord", 2500, "--size 64"),
    "pets-kin": (USELESS, "pets", "kin", 800, f"{NONE} --holdout 0.1"),
    "objects": (USELESS, "dataset", "kin", 600, "--holdout 0.1"),
    "scenes": (USELESS, "scenes", "kin", 1200, f"{NONE} --holdout 0.02"),
    "chairs-shuffled": (USELESS, "chairs", "lord", 1000, f"{SHUFFLED} --holdout 0.09"),
    "people-shuffled": (USELESS, CELEBA, "lord", 800, f"{SHUFFLED} --holdout 0.11"),
}
SHOWN = (
    *("error_ratio", "error_ratio_trained", "outline_match", "realism", "detail"),
    *("style_effect", "transfer_to_copy", "label_signal"),
)


def make(name: str, data: Path, folder: Path) -> None:
    photos = sorted((data / "dataset").glob("*/*.jpg"))
    if name.endswith("chairs"):
        write_chairs(folder, 132 if name == "chairs" else 8, azimuths=12, elevations=(20,))
    elif name.endswith("-cats"):
        with tarfile.open(data / "afhq.tar") as archive:
            cats = [one for one in archive if "/train/cat/" in one.name and one.isfile()]
            cats.sort(key=lambda member: member.name)
            archive.extractall(folder, cats[: int(name.partition("-")[0])], filter="data")
    elif name == "pets":
        for subject in {photo.parent for photo in photos}:
            if subject.name.rstrip("0123456789") in ("cat", "dog"):
                shutil.copytree(subject, folder / subject.name)
    else:
        write_scenes(photos, folder)


def write_scenes(photos: list[Path], folder: Path) -> None:
    """Twelve random crops of each photo: many images, and still no common layout."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    for number, photo in enumerate(photos):
        whole = Image.open(photo).convert("RGB").resize((128, 128))
        for crop in range(12):
            side = rng.integers(64, 128)
            left, top = rng.integers(0, 129 - side, 2)
            part = whole.crop((left, top, left + side, top + side))
            part.resize((64, 64)).save(folder / f"{number}_{crop}.png")


def write_shuffled(source: Path, table: Path) -> None:
    images = open_dataset(source, Framing(size=32)).everything
    labels = [images.classes[label] for label in images.labels]
    random.Random(0).shuffle(labels)
    rows = (f"{name},{label}\n" for name, label in zip(images.names, labels, strict=True))
    table.write_text("file,class\n" + "".join(rows))


def trained(name: str, data: Path, work: Path) -> unbraid.Model:
    _, title, method, steps, options = TRIALS[name]
    run, source = work / name, data / title
    if not (work / f"{name}.png").exists():
        if not source.exists() and not (source := work / "data" / title).exists():
            make(title, data, work / "data" / "partial")
            (work / "data" / "partial").rename(source)
        table = work / f"{name}.csv"
        if SHUFFLED in options:
            write_shuffled(source, table)
        words = [table if word == "SHUFFLED" else word for word in options.split()]
        words = ["--method", method, "--steps", steps, "--size", 32, *words, "--device", "cpu"]
        words += CODES_ALONE if method in WITH_DETAIL else ()
        command("train", source, "--out", run, "--no-find", *words, output=work / "log")
    return unbraid.load(run, "cpu")


def graded(name: str, model: unbraid.Model, work: Path) -> list[str]:
    data = model.dataset()
    unseen = data.heldout or data.aside
    shown = unseen.images(np.resize(np.random.default_rng(1).permutation(len(unseen)), 11))
    save_picture(swap_grid(model.translator, shown[:6], shown[6:]), work / f"{name}.png")
    verdict = judge(model, unseen, data.train)
    scores = [f"{verdict.scores[key].value:.2f}" if key in verdict.scores else "" for key in SHOWN]
    looks, _, method, steps, _ = TRIALS[name]
    return [name, f"{method}, {steps:,}", looks, f"**{verdict.grade}**", *scores]


def smile_rows(name: str, model: unbraid.Model) -> list[list[str]]:
    """Whether translating unseen people to the other class changes the mouth, and nothing else."""

    def mouths(faces: Tensor) -> np.ndarray:
        grey = faces.mean(dim=1)[:, 18:30, 8:24].flatten(1)
        return ((grey - grey.mean(dim=1, keepdim=True)) / grey.std(dim=1, keepdim=True)).numpy()

    def shifts(change: Tensor) -> list[str]:
        hair, skin = change[:, :, :6], change[:, :, 15:20, 10:22]
        return [f"{part.mean(dim=(2, 3)).abs().mean():.3f}" for part in (hair, skin)]

    data = model.dataset()
    reader = LogisticRegression(C=0.05, max_iter=300)
    reader.fit(mouths(data.train.images(range(len(data.train)))), data.train.labels)
    faces, labels = data.heldout.images(range(len(data.heldout))), data.heldout.labels
    redrawn, rows = model.decode(model.encode(faces)), []
    for only in (None, "label") if model.method == "overlord" else (None,):
        made = faces.clone()
        for number, target in enumerate(data.train.classes):
            made[labels != number] = model.translate(
                faces[labels != number], to=target, only=only, detail=False
            )
        changed = f"{reader.score(mouths(made), 1 - labels):.0%}"
        title = f"{name}, `--only label`" if only else name
        rows.append([title, changed, *shifts(made - faces), *shifts(made - redrawn)])
    return rows


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("trials", nargs="*", default=list(TRIALS), help=", ".join(TRIALS))
    parser.add_argument("--work", type=Path, default=Path("runs/verdicts"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    grades, smiles = [], []
    for name in options.trials:
        model = trained(name, options.data, options.work)
        grades.append(graded(name, model, options.work))
        if name.startswith("smile"):
            smiles += smile_rows(name, model)
    print_table(
        ["Trial", "Method, steps", "Looks", "Grade", *(f"`{key}`" for key in SHOWN)], grades
    )
    print_table(["Run", "Smile changed", "Hair", "Skin", "Hair, redrawn", "Skin, redrawn"], smiles)


if __name__ == "__main__":
    main()
