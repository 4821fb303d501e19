"""Whether a translation still shows the class of its content image."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from unbraid.codes import Autoencoder
from unbraid.metrics.probes import CHANCE, FOLDS, logistic, probe
from unbraid.metrics.sampling import even_sample
from unbraid.metrics.score import Array, Findings, Score, Unavailable
from unbraid.metrics.testbed import Testbed

_FEWEST_PER_CLASS = 8


def source_leakage(model: Autoencoder, bed: Testbed) -> Findings:
    pool, rng = bed.pool, bed.rng("source")
    labels = pool.labels
    assert labels is not None
    classes = rng.permutation(np.unique(labels))[: max(2, 2 * bed.samples // _FEWEST_PER_CLASS)]
    eligible = np.flatnonzero(np.isin(labels, classes))
    sources = eligible[even_sample(pool.subset(eligible), 2 * bed.samples, rng)]
    if bed.near[sources].all(axis=1).any():
        raise Unavailable("images that are not near-duplicates of one another")
    # The reference may be of any class, the source's own too. Were it always of another, the
    # target would tell on the source: with two classes, a perfect model would leak completely.
    styles = np.array([rng.choice(np.flatnonzero(~bed.near[row])) for row in sources])
    how = "by a reference drawn without regard to class"
    return source_leakage_of(bed.translated(model, sources, styles), bed, sources, how)


def source_leakage_of(images: Iterable[Tensor], bed: Testbed, sources: Array, how: str) -> Findings:
    """Of one translation of each of the pool's `sources`."""
    pool, labels, name, made = bed.pool, bed.pool.labels, "source_leakage", bed.dinov2(images)
    assert labels is not None

    def read(features: Array) -> tuple[Score, Score]:
        near, units = bed.near[np.ix_(sources, sources)], bed.units[sources]
        folds = bed.rng("source folds")
        return probe(features, labels[sources], near, units, folds, learner=logistic)

    accuracy, chance = read(made)
    backbone = bed.dinov2.backbone
    return Findings(
        {
            name: accuracy.described(
                "Accuracy of a logistic regression that reads the content image's class from its "
                f"translation, over {FOLDS} folds. Each content image is translated once, {how}.",
                "lower",
                backbone=backbone,
            ),
            f"{name}_chance": chance.described(CHANCE, beside=name),
            f"{name}_content_copy": read(bed.dinov2.of(pool, sources))[0].described(
                "Answering with the content image: the most that this classifier can detect.",
                backbone=backbone,
                beside=name,
            ),
        }
    )
