"""Whether a translation still shows the class of its content image."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.probes import CHANCE, FOLDS, logistic, probe
from unbraid.evaluation.metrics.sampling import even_sample
from unbraid.evaluation.metrics.score import Array, Findings, Score, Unavailable
from unbraid.model.translation import Translator

_FEWEST_PER_CLASS = 8


def source_leakage(model: Translator, eval_set: EvaluationSet) -> Findings:
    pool, rng = eval_set.pool, eval_set.rng("source")
    labels = pool.labels
    assert labels is not None
    classes = rng.permutation(np.unique(labels))[
        : max(2, 2 * eval_set.samples // _FEWEST_PER_CLASS)
    ]
    eligible = np.flatnonzero(np.isin(labels, classes))
    sources = eligible[even_sample(pool.subset(eligible), 2 * eval_set.samples, rng)]
    if eval_set.near[sources].all(axis=1).any():
        raise Unavailable("images that are not near-duplicates of one another")
    # The reference may be of any class, the source's own too. Were it always of another, the
    # target would tell on the source: with two classes, a perfect model would leak completely.
    styles = np.array([rng.choice(np.flatnonzero(~eval_set.near[row])) for row in sources])
    how = "by a reference drawn without regard to class"
    return source_leakage_of(eval_set.translated(model, sources, styles), eval_set, sources, how)


def source_leakage_of(
    images: Iterable[Tensor], eval_set: EvaluationSet, sources: Array, how: str
) -> Findings:
    """Of one translation of each of the pool's `sources`."""
    pool, labels, name, made = (
        eval_set.pool,
        eval_set.pool.labels,
        "source_leakage",
        eval_set.dinov2(images),
    )
    assert labels is not None

    def read(features: Array) -> tuple[Score, Score]:
        near, units = eval_set.near[np.ix_(sources, sources)], eval_set.units[sources]
        folds = eval_set.rng("source folds")
        return probe(features, labels[sources], near, units, folds, learner=logistic)

    accuracy, chance = read(made)
    backbone = eval_set.dinov2.backbone
    return Findings(
        {
            name: accuracy.described(
                "Accuracy of a logistic regression that reads the content image's class from its "
                f"translation, over {FOLDS} folds. Each content image is translated once, {how}.",
                "lower",
                backbone=backbone,
            ),
            f"{name}_chance": chance.described(CHANCE, beside=name),
            f"{name}_content_copy": read(eval_set.dinov2.of(pool, sources))[0].described(
                "Answering with the content image: the most that this classifier can detect.",
                backbone=backbone,
                beside=name,
            ),
        }
    )
