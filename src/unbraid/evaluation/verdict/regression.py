"""Whether more training has harmed a model."""

import numpy as np

from unbraid.codes import Autoencoder
from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.sampling import decode, encode, even_sample, l1


def is_worse(
    new: Autoencoder, old: Autoencoder, unseen: ImageSet | None, trained: ImageSet
) -> str | None:
    """Why `new` is worse than `old`, or None."""
    images = trained.images(even_sample(trained, 64, np.random.default_rng(0)))
    after, before = (l1(decode(m, encode(m, images)), images).mean() for m in (new, old))
    if after > 1.03 * before:
        return f"The error on training images rose from {before:.4f} to {after:.4f}."
    return None
