"""How closely an image comes back from its own codes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.lpips import LPIPS_BACKBONE
from unbraid.evaluation.metrics.sampling import decode, encode, even_sample, l1, median_image
from unbraid.evaluation.metrics.score import Array, Findings, Gallery, mean
from unbraid.model.translation import Translator

_PROTOCOL = "between an image and the decoding of its own codes."


def reconstruction_l1(model: Translator, eval_set: EvaluationSet) -> Findings:
    rows = even_sample(eval_set.pool, 2 * eval_set.samples, eval_set.rng("reconstruction"))
    errors = _errors(model, eval_set, rows, l1)
    median = median_image(eval_set.pool, rows)[None]
    floor = np.concatenate([l1(real, median) for real in eval_set.real(rows)])
    scores = {
        "reconstruction_l1": mean(errors, eval_set.units[rows]).described(
            f"Mean absolute difference, in [0, 1], {_PROTOCOL}", "lower"
        ),
        "reconstruction_l1_median": mean(floor, eval_set.units[rows]).described(
            "Always answering with the median of these images.", beside="reconstruction_l1"
        ),
    }
    worst = np.argsort(-errors)[:6]
    real = eval_set.pool.images(rows[worst])
    gallery = Gallery(
        "Worst reconstructions",
        ("image", "result"),
        [f"{eval_set.pool.names[rows[case]]}: L1 {errors[case]:.3f}" for case in worst],
        torch.stack([real, decode(model, encode(model, real))], dim=1),
    )
    return Findings(scores, galleries=[gallery])


def reconstruction_lpips(model: Translator, eval_set: EvaluationSet) -> Findings:
    rows = even_sample(eval_set.pool, eval_set.samples // 2, eval_set.rng("reconstruction"))
    score = mean(_errors(model, eval_set, rows, eval_set.lpips), eval_set.units[rows])
    described = score.described(f"LPIPS {_PROTOCOL}", "lower", backbone=LPIPS_BACKBONE)
    return Findings({"reconstruction_lpips": described})


def _errors(
    model: Translator,
    eval_set: EvaluationSet,
    rows: Array,
    distance: Callable[[Tensor, Tensor], Array],
) -> Array:
    return np.concatenate(
        [distance(decode(model, encode(model, real)), real) for real in eval_set.real(rows)]
    )
