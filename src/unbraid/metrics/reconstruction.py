"""How closely an image comes back from its own codes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unbraid.codes import Autoencoder
from unbraid.metrics.lpips import LPIPS_BACKBONE
from unbraid.metrics.sampling import decode, encode, even_sample, l1, median_image
from unbraid.metrics.score import Array, Findings, Gallery, mean
from unbraid.metrics.testbed import Testbed

_PROTOCOL = "between an image and the decoding of its own codes."


def reconstruction_l1(model: Autoencoder, bed: Testbed) -> Findings:
    rows = even_sample(bed.pool, 2 * bed.samples, bed.rng("reconstruction"))
    errors = _errors(model, bed, rows, l1)
    median = median_image(bed.pool, rows)[None]
    floor = np.concatenate([l1(real, median) for real in bed.real(rows)])
    scores = {
        "reconstruction_l1": mean(errors, bed.units[rows]).described(
            f"Mean absolute difference, in [0, 1], {_PROTOCOL}", "lower"
        ),
        "reconstruction_l1_median": mean(floor, bed.units[rows]).described(
            "Always answering with the median of these images.", beside="reconstruction_l1"
        ),
    }
    worst = np.argsort(-errors)[:6]
    real = bed.pool.images(rows[worst])
    gallery = Gallery(
        "Worst reconstructions",
        ("image", "result"),
        [f"{bed.pool.names[rows[case]]}: L1 {errors[case]:.3f}" for case in worst],
        torch.stack([real, decode(model, encode(model, real))], dim=1),
    )
    return Findings(scores, galleries=[gallery])


def reconstruction_lpips(model: Autoencoder, bed: Testbed) -> Findings:
    rows = even_sample(bed.pool, bed.samples // 2, bed.rng("reconstruction"))
    score = mean(_errors(model, bed, rows, bed.lpips), bed.units[rows])
    described = score.described(f"LPIPS {_PROTOCOL}", "lower", backbone=LPIPS_BACKBONE)
    return Findings({"reconstruction_lpips": described})


def _errors(
    model: Autoencoder, bed: Testbed, rows: Array, distance: Callable[[Tensor, Tensor], Array]
) -> Array:
    return np.concatenate(
        [distance(decode(model, encode(model, real)), real) for real in bed.real(rows)]
    )
