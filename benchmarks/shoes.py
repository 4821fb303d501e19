"""edges2shoes in each direction, against the paired truth: python benchmarks/shoes.py RUN..."""

import sys

import numpy as np
import torch

import unbraid
from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.lpips import Lpips
from unbraid.evaluation.metrics.sampling import median_image


def domain(images: ImageSet, name: str) -> ImageSet:
    """One half of every pair, in the order of the pairs."""
    rows = np.flatnonzero(images.labels == images.classes.index(name))
    return images.subset(rows[np.argsort(images.poses[rows])])


def main() -> None:
    models, lpips = [unbraid.load(path, "cpu") for path in sys.argv[1:]], Lpips("cpu")
    dataset = models[0].dataset()
    names = [model.name for model in models] + ["Content", "Style", "White", "Median"]
    print(f"| LPIPS | {' | '.join(names)} |\n" + "| --- " * (len(names) + 1) + "|")
    for source, target in (("edges", "photo"), ("photo", "edges")):
        content, truth = (next(domain(dataset.heldout, d).batches(10**4)) for d in (source, target))
        # Neighbouring numbers are often one shoe in several colours.
        style, known = truth.roll(len(truth) // 2, 0), domain(dataset.train, target)
        median = median_image(known, np.arange(len(known))).expand_as(truth)
        answers = [model.translate(content, style, detail=False) for model in models]
        answers += [content, style, torch.ones_like(truth), median]
        errors = [
            np.concatenate(list(map(lpips, answer.split(25), truth.split(25))))
            for answer in answers
        ]
        cells = [f"{e.mean():.3f} ± {1.96 * e.std() / len(e) ** 0.5:.3f}" for e in errors]
        print(f"| {source} to {target} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
