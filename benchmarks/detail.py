"""The figures of docs/detail.md, for a trained model.

python benchmarks/detail.py MODEL pairs --data DATA       # its held-out images, at 128 px
python benchmarks/detail.py MODEL sides                   # objects in known poses, with --also
python benchmarks/detail.py MODEL smiles --london DIR     # DIR/neutral_front and smiling_front
python benchmarks/detail.py MODEL speed --photo FILE --clip FILE
"""

import argparse
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from measuring import processor
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torchvision.transforms.functional import to_tensor

import unbraid
from unbraid.data.boxes import cut_out
from unbraid.data.dataset import DataSettings, open_dataset
from unbraid.evaluation.ground_truth import open_face_models
from unbraid.evaluation.groups import choose_groups
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.features import Features
from unbraid.evaluation.metrics.lpips import Lpips, between
from unbraid.evaluation.metrics.transfer import draw_cases
from unbraid.model.detail import DetailTranslator
from unbraid.model.translation import Translator
from unbraid.nn.pretrained import DINOV2
from unbraid.pictures.files import save_picture, to_pil
from unbraid.pictures.sheets import contact_sheet

SIDE = 128
SHOWN = ("same_person", "yaw_left", "mouth", "same_object", "kid", "transfer_l1", "transfer_lpips")


def pairs(model: unbraid.Model, options: argparse.Namespace) -> None:
    """The model's held-out images, read again at the size of the results, with any labels."""
    framing = model.framing.model_copy(update={"size": options.size})
    held = model.dataset().heldout
    whole = open_dataset(options.data, framing, DataSettings(aside=0))
    whole = whole.heldout if whole.heldout and held.names[0] in whole.heldout.names else whole.train
    images = whole.subset(np.flatnonzero(np.isin(whole.names, held.names)))
    faces = open_face_models(None) if "faces" in options.metrics else None
    asked = EvaluationSet(images, samples=options.samples, faces=bool(faces), face_models=faces)
    print(f"{len(images)} unseen images, {model.steps:,} steps of {model.method}")
    for kind in (Translator, DetailTranslator):
        translator = model.drawing(options.size, kind is DetailTranslator).translator
        scores = {}
        for group in choose_groups(options.metrics):
            scores |= group.measure(translator, asked).scores
        for name, score in scores.items():
            if name.removesuffix("_style_copy").removesuffix("_real") in SHOWN:
                interval = "" if score.low is None else f" ({score.low:.3f} to {score.high:.3f})"
                print(f"  {kind.__name__} {name}: {score.value:.4f}{interval}", flush=True)
    if options.sheet:
        content, style = (asked.pool.images(rows) for rows in asked.pairs("sheet", 64))
        rows = torch.stack([content, style, translator.translate(content, style)], dim=1)
        save_picture(contact_sheet(rows.flatten(0, 1), 12), options.sheet)


def sides(model: unbraid.Model, options: argparse.Namespace) -> None:
    """`repose` with three more photos of the object, none in the wanted pose."""
    held, random = model.dataset().heldout, np.random.default_rng(0)
    cases, errors = draw_cases(EvaluationSet(held)).first(options.samples), []
    for rows in zip(cases.content, cases.style, cases.truth, strict=True):
        content, style, truth = held.images(rows)
        others = (held.labels == held.labels[rows[2]]) & (held.poses != held.poses[rows[2]])
        also = list(map(to_pil, held.images(random.choice(np.flatnonzero(others), 3, False))))
        (posed,) = model.repose(to_pil(style), content[None], also=also, find=False)
        answers = model.translate(content, style, detail=False)[0], to_tensor(posed)
        errors.append([float((answer - truth).abs().mean()) for answer in answers])
    print("  L1 from the codes of one photo: {:.4f}; with four: {:.4f}".format(*np.mean(errors, 0)))


def smiles(model: unbraid.Model, options: argparse.Namespace) -> None:
    """The classifier is a logistic regression on DINOv2 features of the training images."""
    crops: dict[str, list[torch.Tensor]] = {"neutral": [], "edited": [], "smiling": []}
    neutral, smiling = (
        sorted((options.london / f"{k}_front").glob("[0-9]*.jpg")) for k in ("neutral", "smiling")
    )
    for plain, true in zip(neutral, smiling, strict=True):
        box = model.find(plain).box
        crops["neutral"].append(cut_out(Image.open(plain).convert("RGB"), box, SIDE, SIDE))
        crops["edited"].append(cut_out(model.edit(plain, "Smiling"), box, SIDE, SIDE))
        crops["smiling"].append(model.drawing(SIDE).read(true))
    images = {name: torch.cat(some) for name, some in crops.items()}
    train, features = model.dataset().train, Features(DINOV2, 64)
    rows = np.random.default_rng(0).permutation(len(train))[:800]
    labels = [not train.classes[label].startswith("not_") for label in train.labels[rows]]
    reader = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=500))
    reader.fit(features.of(train, rows), labels)
    faces, lpips = open_face_models(None), Lpips("cpu")
    truth = faces(images["smiling"].split(8), identify=True).identities
    for name, some in images.items():
        small = torch.nn.functional.avg_pool2d(some, 2)
        same = np.linalg.norm(faces(some.split(8), True).identities - truth, axis=1) < 0.6
        pairs = zip(some.split(8), images["smiling"].split(8), strict=True)
        apart = np.concatenate([between(lpips.embed(a), lpips.embed(b)) for a, b in pairs])
        smiles = reader.predict(features([small])).mean()
        print(f"  {name}: {smiles:.0%} smile, {same.mean():.0%} same, LPIPS {apart.mean():.4f}")


def speed(model: unbraid.Model, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        work, photo = Path(scratch), Image.open(options.photo).convert("RGB")
        large = Image.new("RGB", (4000, 3000), "grey")
        large.paste(photo.resize((3000, 3000)), (500, 0))
        large.save(work / "large.jpg", quality=92)
        photo.resize((512, 512)).save(work / "small.png")
        like, seconds = model.open(options.clip).images([3]), []
        for _ in range(4):
            start = time.perf_counter()
            unbraid.repose(model, work / "large.jpg", like=like, out=work / "a.jpg", force=True)
            seconds.append(time.perf_counter() - start)
        print(f"  seconds for 12 megapixels, file to file: {statistics.median(seconds[1:]):.2f}")
        start = time.perf_counter()
        frames = unbraid.repose(model, work / "small.png", like=options.clip, out=work / "a.mp4")
        print(f"  frames a second at 512 px: {frames / (time.perf_counter() - start):.1f}")
    print(f"  GB: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f}")


def main() -> None:
    studies = {study.__name__: study for study in (pairs, sides, smiles, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("study", choices=studies)
    for name in ("--data", "--sheet", "--london", "--photo", "--clip"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--metrics", default="faces,kid,same_object")
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--size", type=int, default=SIDE)
    options = parser.parse_args()
    print(processor())
    studies[options.study](unbraid.load(options.model), options)


if __name__ == "__main__":
    main()
