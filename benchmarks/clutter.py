"""Transfer on the cluttered cars, within their masks: python benchmarks/clutter.py SET RUN..."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import unbraid
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.score import Score, mean
from unbraid.evaluation.metrics.transfer import draw_cases


def within_masks(model: unbraid.Model, made: Path) -> Score:
    """The mean L1 error over the true picture's car."""
    images = model.dataset().heldout
    cases, errors = draw_cases(EvaluationSet(images)), []
    for some in np.array_split(np.arange(len(cases.truth)), 32):
        content, style, truth = (
            images.images(rows[some]) for rows in (cases.content, cases.style, cases.truth)
        )
        names = (images.names[row].removeprefix("test/") for row in cases.truth[some])
        masks = torch.tensor(np.stack([Image.open(made / ".masks" / name) for name in names])) > 0
        wrong = (model.translate(content, style, detail=False) - truth).abs().mean(1)
        errors.append((wrong * masks).sum((1, 2)) / masks.sum((1, 2)))
    return mean(torch.cat(errors).numpy(), *cases.units())


if __name__ == "__main__":
    for run in sys.argv[2:]:
        score = within_masks(unbraid.load(run, "cpu"), Path(sys.argv[1]))
        print(f"{run}: {score.value:.4f} ({score.low:.4f} to {score.high:.4f})")
