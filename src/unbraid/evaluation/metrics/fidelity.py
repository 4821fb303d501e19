"""FID (Heusel et al. 2017) and KID (Binkowski et al. 2018) of translations."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.sampling import even_sample, has_classes, partners, unlike
from unbraid.evaluation.metrics.score import Array, Findings, Score, Unavailable, with_interval
from unbraid.model.translation import Translator

_BLOCKS = 10
_FEWEST = 4
_FEWEST_ON_AVERAGE = 8


def fid(first: Array, second: Array) -> float:
    """The Fréchet distance between Gaussians fitted to two sets of features."""
    roots = [_covariance_root(features.astype(np.float64)) for features in (first, second)]
    # With covariances A'A and B'B, the trace of their product's root is the nuclear norm of AB'.
    # That is exact, and for a few hundred images far quicker than a root of 2048 x 2048.
    shared = np.linalg.norm(roots[0] @ roots[1].T, "nuc")
    shift = first.mean(axis=0, dtype=np.float64) - second.mean(axis=0, dtype=np.float64)
    return max(float(shift @ shift + sum(np.square(root).sum() for root in roots) - 2 * shared), 0)


def kid(first: Array, second: Array) -> float:
    """The unbiased squared MMD under the cubic kernel, over all the images at once."""

    def kernel(a: Array, b: Array) -> Array:
        return (a.astype(np.float64) @ b.astype(np.float64).T / a.shape[1] + 1) ** 3

    def within(a: Array) -> float:
        values = kernel(a, a)
        return (values.sum() - values.trace()) / (len(a) * (len(a) - 1))

    return float(within(first) + within(second) - 2 * kernel(first, second).mean())


@dataclass(frozen=True)
class _Sample:
    features: Array
    units: Array

    def without(self, block: int) -> Array:
        number = np.unique(self.units, return_inverse=True)[1]
        kept = self.features[number % _BLOCKS != block]
        return kept if len(kept) > 1 else self.features


def fidelity(model: Translator, eval_set: EvaluationSet) -> Findings:
    """Each tested image is once the reference, so the optimum has the same count and bias."""
    pool, split, rng = eval_set.pool, eval_set.split, eval_set.rng("fidelity")
    styles = split.tested[even_sample(pool.subset(split.tested), eval_set.samples, rng)]
    known = even_sample(split.known, eval_set.samples, rng)
    _require_enough(styles, known)
    contents = split.tested[
        partners(np.searchsorted(split.tested, styles), unlike(pool.subset(split.tested)), rng)
    ]
    return fidelity_of(eval_set.translated(model, contents, styles), eval_set, styles, known)


def _require_enough(styles: Array, known: Array) -> None:
    if min(len(styles), len(known)) < _FEWEST:
        raise Unavailable(f"{2 * _FEWEST} or more images that are not near-duplicates")


def fidelity_of(
    images: Iterable[Tensor], eval_set: EvaluationSet, styles: Array, known: Array
) -> Findings:
    """Of translations by the pool's `styles`, against the split's `known` images."""
    _require_enough(styles, known)
    pool, split, findings, made = (
        eval_set.pool,
        eval_set.split,
        Findings(),
        eval_set.inception(images),
    )
    real, target = eval_set.inception.of(pool, styles), eval_set.inception.of(split.known, known)

    classes = _classes(eval_set, styles, known, findings)
    known_units = split.known.labels if eval_set.objects else None
    target_units = known if known_units is None else known_units[known]
    targets = [_Sample(target[rows], target_units[rows]) for _, rows in classes.values()]
    scope = "all classes pooled" if None in classes else "for each target class, then averaged"
    for name, distance, least in (("fid", fid, 0.0), ("kid", kid, -np.inf)):
        whole, each = {}, {}
        for key, features in ((name, made), (f"{name}_real", real)):
            samples = [
                _Sample(features[rows], eval_set.units[styles[rows]])
                for rows, _ in classes.values()
            ]
            whole[key], *each[key] = _jackknife(distance, samples, targets, least)
        protocol = (
            f"{name.upper()} of translations by reference against "
            f"{sum(len(sample.units) for sample in targets)} of {split.source}, {scope}."
        )
        if name == "fid":
            protocol += " Biased upwards on few images, which the interval does not cover."
        backbone, optimum = (
            eval_set.inception.backbone,
            "The real reference images instead: the optimum",
        )
        findings.scores[name] = whole[name].described(protocol, "lower", backbone=backbone)
        findings.scores[f"{name}_real"] = whole[f"{name}_real"].described(
            f"{optimum}.", backbone=backbone, beside=name
        )
        for place, label in enumerate(classes):
            if label is not None:
                count = len(targets[place].units)
                findings.scores[f"{name}/{label}"] = each[name][place].described(
                    f"Into this class, against {count} real images.", "lower", backbone=backbone
                )
                findings.scores[f"{name}_real/{label}"] = each[f"{name}_real"][place].described(
                    f"{optimum} for this class.", backbone=backbone, beside=f"{name}/{label}"
                )
    return findings


def _classes(
    eval_set: EvaluationSet, styles: Array, known: Array, findings: Findings
) -> dict[str | None, tuple[Array, Array]]:
    """For each class, its places among `styles` and among `known`. Under None if pooled."""
    pool, theirs = eval_set.pool, eval_set.split.known.labels
    if pool.labels is not None and theirs is not None and has_classes(pool):
        places = {
            pool.classes[label]: (
                np.flatnonzero(pool.labels[styles] == label),
                np.flatnonzero(theirs[known] == label),
            )
            for label in np.unique(pool.labels)
        }
        small = [name for name, sides in places.items() if min(map(len, sides)) < _FEWEST]
        enough = len(styles) >= _FEWEST_ON_AVERAGE * len(places) and len(small) < len(places)
        if enough and not eval_set.objects:
            if small:
                findings.notes.append(
                    f"FID and KID leave out classes with under {_FEWEST} images on either side: "
                    f"{', '.join(small)}."
                )
            return {name: sides for name, sides in places.items() if name not in small}
        why = "are single objects" if eval_set.objects else "have too few samples each"
        findings.notes.append(f"FID and KID pool the {len(places)} classes, which {why}.")
    return {None: (np.arange(len(styles)), np.arange(len(known)))}


def _jackknife(
    distance: Callable[[Array, Array], float],
    samples: list[_Sample],
    targets: list[_Sample],
    least: float,
) -> list[Score]:
    """The mean over classes, then each class. A bootstrap's repeated images would bias both."""
    scores, errors, freedoms = [], [], []
    for sample, target in zip(samples, targets, strict=True):
        blocks = min(_BLOCKS, max(len(np.unique(side.units)) for side in (sample, target)))
        left_out = [distance(sample.without(k), target.without(k)) for k in range(blocks)]
        errors.append(np.std(left_out) * np.sqrt(blocks - 1))
        freedoms.append(min(blocks, len(np.unique(sample.units))) - 1)
        value = distance(sample.features, target.features)
        scores.append(with_interval(value, errors[-1], freedoms[-1] + 1, len(sample.units), least))
    value = float(np.mean([score.value for score in scores]))
    error = float(np.linalg.norm(errors)) / len(scores)
    count = sum(score.n for score in scores)
    return [with_interval(value, error, sum(freedoms) + 1, count, least), *scores]


def _covariance_root(features: Array) -> Array:
    centred = (features - features.mean(axis=0)) / np.sqrt(len(features) - 1)
    tall = len(centred) > centred.shape[1]
    return np.asarray(np.linalg.qr(centred, mode="r")) if tall else centred
