"""Whether a classifier that saw only real images names a translation's target class."""

from typing import Any

import numpy as np

from unbraid.codes import Autoencoder
from unbraid.metrics.named_classes import NAMED_NEED, with_these_classes
from unbraid.metrics.probes import fit, logistic
from unbraid.metrics.sampling import (
    decoded,
    encode_all,
    even_sample,
    members,
    partners,
    translate,
)
from unbraid.metrics.score import Array, Findings, Unavailable, share
from unbraid.metrics.testbed import Testbed

_NAME = "target_accuracy"


def target_accuracy(model: Autoencoder, bed: Testbed) -> Findings:
    pool, split, rng, features = bed.pool, bed.split, bed.rng("target"), bed.dinov2
    labels, known_labels = pool.labels, split.known.labels
    assert labels is not None and known_labels is not None
    known = even_sample(split.known, 2 * bed.samples, rng)
    tested = split.tested[np.isin(labels[split.tested], known_labels[known])]
    if len(np.unique(labels[tested])) < 2:
        raise Unavailable("two classes with several images each that are not near-duplicates")
    classifier = fit(_even_handed, features.of(split.known, known), known_labels[known])

    # Every class is the target equally often, however few references it has.
    references = members(labels[tested])
    each = max(1, min(bed.samples, 4 * len(tested)) // len(references))
    places = np.concatenate([np.resize(rng.permutation(p), each) for p in references.values()])
    styles, contents = tested[places], tested[partners(places, labels[tested], rng)]
    targets, findings = labels[styles], Findings()

    def add(name: str, found: Array, words: str, *sources: Array, beside: bool = False) -> None:
        hits, units = classifier.predict(found) == targets, [bed.units[rows] for rows in sources]
        scores = {"": share(hits, *units)}
        if not bed.objects:
            for label, rows in members(targets).items():
                scores[f"/{pool.classes[label]}"] = share(hits[rows], *(u[rows] for u in units))
        for suffix, score in scores.items():
            findings.scores[name + suffix] = score.described(
                words,
                None if beside else "higher",
                backbone=features.backbone,
                beside=_NAME + suffix if beside else None,
            )

    pairs = zip(bed.real(contents), bed.real(styles), strict=True)
    add(
        _NAME,
        features(translate(model, content, style) for content, style in pairs),
        "Share of translations from another class, by reference, that are given the reference's "
        f"class by a logistic regression on {len(known)} of {split.source}. Each of the "
        f"{len(references)} classes is the target equally often.",
        contents,
        styles,
    )
    real = features.of(pool, styles)
    add(f"{_NAME}_real", real, "The real reference images instead.", styles, beside=True)

    if (named := with_these_classes(model, bed)) is None:
        findings.skipped[f"{_NAME}_named"] = NAMED_NEED
        return findings
    content, parts = encode_all(model, pool.subset(contents)).content, []
    for label, rows in members(targets).items():
        codes = named.class_codes(pool.classes[label], len(rows), bed.seed)
        parts.append(features(decoded(model, codes.replace(content=content[rows]), bed.size)))
    words = f"As {_NAME}, but to the class by name: its own code, with styles that the model keeps."
    add(f"{_NAME}_named", np.concatenate(parts), words, contents)
    return findings


def _even_handed(examples: int) -> Any:
    """A rare class must not be a harder target for being rare."""
    return logistic(examples).set_params(logisticregression__class_weight="balanced")
