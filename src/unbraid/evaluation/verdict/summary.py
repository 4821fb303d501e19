"""The few plain sentences that end a training run."""

import time

import numpy as np

from unbraid.codes import Autoencoder
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.evaluation.metrics.sampling import even_sample, l1, median_image, partners, unlike
from unbraid.evaluation.metrics.swaps import swap

_SECONDS = 1.2
_MOST_PAIRS = 64


def verdict(model: Autoencoder, images: ImageSet) -> list[str]:
    """Reconstruction, swap consistency and each code's part, on a second of pairs."""
    if len(images) < 2:
        return ["One image is too few to judge the model by."]
    rng = np.random.default_rng(0)
    first = rng.permutation(even_sample(images, _MOST_PAIRS, rng))
    second = partners(first, unlike(images), rng)
    try:
        start = time.perf_counter()
        swaps = swap(model, images, first[:2], second[:2])
        count = min(int(2 * _SECONDS / (time.perf_counter() - start + 1e-6)), len(first))
        if count > 2:
            swaps = swap(model, images, first[:count], second[:count])
    except UnbraidError as error:
        return [str(error)]

    count = len(swaps.reconstruction)
    error_l1 = swaps.reconstruction.mean()
    floor = l1(images.images(first[:count]), median_image(images, first)[None]).mean()
    parts = ", ".join(f"{name} {swaps.control(name):.0%}" for name in swaps.change)
    lines = [
        f"Reconstruction error on {count} images: {error_l1:.3f} (L1; always answering with "
        f"their median image gives {floor:.3f}).",
        f"Swap consistency: content survives {swaps.kept_content.mean():.0%} of swaps, and the "
        f"other codes {swaps.kept_rest.mean():.0%} (chance is 50%).",
        f"Share of the picture that each code controls: {parts}.",
    ]
    if error_l1 >= floor > 0:
        lines.append("The model reconstructs no better than one fixed image. Train it for longer.")
    return lines + (swaps.faults() or ["No code is collapsed or ignored."])
