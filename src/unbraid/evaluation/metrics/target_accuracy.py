"""Whether a classifier that saw only real images names a translation's target class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor

from unbraid.data.grouping import members
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.named_classes import NAMED_NEED, knows_classes
from unbraid.evaluation.metrics.probes import fit, logistic
from unbraid.evaluation.metrics.sampling import batches, even_sample, partners, translate
from unbraid.evaluation.metrics.score import Array, Findings, Score, Unavailable, share
from unbraid.model.translation import Encoded, Translator

_NAME = "target_accuracy"


class Judge:
    """The classifier, and the pool's images of the classes that it knows."""

    def __init__(self, eval_set: EvaluationSet, rng: np.random.Generator) -> None:
        split, labels, known_labels = (
            eval_set.split,
            eval_set.pool.labels,
            eval_set.split.known.labels,
        )
        assert labels is not None and known_labels is not None
        known = even_sample(split.known, 2 * eval_set.samples, rng)
        self.eval_set, self.labels, self.examples = eval_set, labels, len(known)
        self.tested = split.tested[np.isin(labels[split.tested], known_labels[known])]
        if len(np.unique(labels[self.tested])) < 2:
            raise Unavailable("two classes with several images each that are not near-duplicates")
        self.classifier = fit(
            _even_handed, eval_set.dinov2.of(split.known, known), known_labels[known]
        )

    def translations(
        self, images: Iterable[Tensor], contents: Array, styles: Array, how: str
    ) -> Findings:
        """The scores of translations to the classes of the pool's `styles`."""
        eval_set, targets = self.eval_set, self.labels[styles]
        words = (
            "Share of translations from another class that are given the target class by a "
            f"logistic regression on {self.examples} of {eval_set.split.source}. {how}"
        )
        made = self.scores(_NAME, eval_set.dinov2(images), targets, words, contents, styles)
        real, words = (
            eval_set.dinov2.of(eval_set.pool, styles),
            "The real reference images instead.",
        )
        return Findings(made | self.scores(f"{_NAME}_real", real, targets, words, styles))

    def scores(
        self, name: str, features: Array, targets: Array, words: str, *sources: Array
    ) -> dict[str, Score]:
        eval_set, beside = self.eval_set, name.endswith("_real")
        hits, units = (
            self.classifier.predict(features) == targets,
            [eval_set.units[s] for s in sources],
        )
        shares = {"": share(hits, *units)}
        if not eval_set.objects:
            for label, rows in members(targets).items():
                shares[f"/{eval_set.pool.classes[label]}"] = share(
                    hits[rows], *(u[rows] for u in units)
                )
        return {
            name + suffix: score.described(
                words,
                None if beside else "higher",
                backbone=eval_set.dinov2.backbone,
                beside=_NAME + suffix if beside else None,
            )
            for suffix, score in shares.items()
        }


def target_accuracy(model: Translator, eval_set: EvaluationSet) -> Findings:
    judge = Judge(eval_set, rng := eval_set.rng("target"))
    pool, labels, tested = eval_set.pool, judge.labels, judge.tested

    # Every class is the target equally often, however few references it has.
    references = members(labels[tested])
    each = max(1, min(eval_set.samples, 4 * len(tested)) // len(references))
    places = np.concatenate([np.resize(rng.permutation(p), each) for p in references.values()])
    styles, contents = tested[places], tested[partners(places, labels[tested], rng)]
    how = f"By reference; each of the {len(references)} classes is the target equally often."
    findings = judge.translations(
        eval_set.translated(model, contents, styles), contents, styles, how
    )

    if not knows_classes(model, eval_set):
        findings.skipped[f"{_NAME}_named"] = NAMED_NEED
        return findings
    targets, parts = labels[styles], []
    for label, rows in members(targets).items():
        named = Encoded(model.class_codes(pool.classes[label], len(rows), eval_set.seed))
        made = (
            translate(model, pool.images(contents[rows[part]]), named[part])
            for part in batches(len(rows), eval_set.size)
        )
        parts.append(eval_set.dinov2(made))
    words = f"As {_NAME}, but to the class by name: its own code, with styles that the model keeps."
    findings.scores |= judge.scores(
        f"{_NAME}_named", np.concatenate(parts), targets, words, contents
    )
    return findings


def _even_handed(examples: int) -> Any:
    """A rare class must not be a harder target for being rare."""
    return logistic(examples).set_params(logisticregression__class_weight="balanced")
