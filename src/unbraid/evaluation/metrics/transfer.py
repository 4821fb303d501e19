"""Content transfer: a translation against the real image that it should equal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from unbraid.data.grouping import members
from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.face_geometry import landmark_error
from unbraid.evaluation.metrics.lpips import LPIPS_BACKBONE, LPIPS_BATCH, between
from unbraid.evaluation.metrics.sampling import batches, l1, median_image, translate
from unbraid.evaluation.metrics.score import (
    Array,
    Findings,
    Gallery,
    Score,
    Unavailable,
    bootstrap,
    mean,
)
from unbraid.model.translation import Translator

_L1_PAIRS = 4  # Times `samples`: L1 costs little.
_FACES_SEARCHED = 512
_FACES_IN_MEDIAN = 15
_FLOORS = {
    "style_copy": "Answering with the style image.",
    "content_copy": "Answering with the content image.",
    "median": "Answering with the median training image in the right pose.",
}


@dataclass(frozen=True)
class Cases:
    """Positions in `images`. `truth` shows the object of `style` in the pose of `content`."""

    images: ImageSet
    content: Array
    style: Array
    truth: Array
    protocol: str
    median: Callable[[int], Tensor] | None
    """The median training image in the pose of the image at a position."""

    def first(self, count: int) -> "Cases":
        return replace(
            self, content=self.content[:count], style=self.style[:count], truth=self.truth[:count]
        )

    def units(self) -> tuple[Array, Array]:
        assert self.images.labels is not None
        return self.images.labels[self.content], self.images.labels[self.style]


Answers = Callable[[Array], Tensor]
"""The translations for the cases of these numbers."""


def _answers(model: Translator, cases: Cases) -> Answers:
    images = cases.images.images
    return lambda some: translate(model, images(cases.content[some]), images(cases.style[some]))


def transfer_l1(model: Translator, eval_set: EvaluationSet) -> Findings:
    cases = draw_cases(eval_set)
    return transfer_l1_of(_answers(model, cases), eval_set, cases)


def transfer_l1_of(made: Answers, eval_set: EvaluationSet, cases: Cases) -> Findings:
    errors = _errors("transfer_l1", made, eval_set, cases, lambda images: images, l1)
    findings = _findings("transfer_l1", "L1", errors, cases, None)
    copies = [errors["style_copy"], errors["content_copy"]]

    def ratio(answer: str) -> Score:
        return bootstrap([errors[answer], *copies], cases.units(), _over_better_copy)

    if min(copy.mean() for copy in copies) > 0:
        findings.scores["transfer_ratio"] = ratio("model").described(
            "Mean transfer_l1 over the smaller of the two copies' means. Style is carried over "
            "only if it is below the median image's ratio.",
            "lower",
        )
        if "median" in errors:
            findings.scores["transfer_ratio_median"] = ratio("median").described(
                _FLOORS["median"], beside="transfer_ratio"
            )
    else:
        findings.skipped["transfer_ratio"] = "images that differ between objects and between poses"
    findings.galleries.append(_worst(made, cases, errors["model"]))
    return findings


def transfer_lpips(model: Translator, eval_set: EvaluationSet) -> Findings:
    cases = draw_cases(eval_set)
    return transfer_lpips_of(_answers(model, cases), eval_set, cases)


def transfer_lpips_of(made: Answers, eval_set: EvaluationSet, cases: Cases) -> Findings:
    cases = cases.first(eval_set.samples // 2)
    embed = eval_set.lpips.embed
    errors = _errors("transfer_lpips", made, eval_set, cases, embed, between, LPIPS_BATCH)
    return _findings("transfer_lpips", "LPIPS", errors, cases, LPIPS_BACKBONE)


def draw_cases(eval_set: EvaluationSet) -> Cases:
    return _by_pose(eval_set) if eval_set.images.poses is not None else _by_landmarks(eval_set)


def _by_pose(eval_set: EvaluationSet) -> Cases:
    images, rng = eval_set.images, eval_set.rng("transfer")
    assert images.labels is not None and images.poses is not None
    labels, poses = images.labels, np.unique(images.poses, return_inverse=True)[1]
    of_object, in_pose = members(labels), members(poses)
    has_views = [key for key, rows in of_object.items() if np.ptp(poses[rows]) > 0]
    is_shared = [key for key, rows in in_pose.items() if np.ptp(labels[rows]) > 0]
    possible = np.flatnonzero(np.isin(labels, has_views) & np.isin(poses, is_shared))
    if not len(possible):
        raise Unavailable("two objects that share a pose, one of them seen in another pose too")
    truth = np.resize(rng.permutation(possible), _count(eval_set, len(possible)))
    content, style = np.empty_like(truth), np.empty_like(truth)
    for case, row in enumerate(truth):
        posed, views = in_pose[poses[row]], of_object[labels[row]]
        content[case] = rng.choice(posed[labels[posed] != labels[row]])
        style[case] = rng.choice(views[poses[views] != poses[row]])
    protocol = (
        "content from object A in pose p and style from object B in another pose, against the "
        "real image of B in pose p"
    )
    return Cases(
        images, content, style, truth, protocol, pose_medians(eval_set, images.poses[truth])
    )


def pose_medians(eval_set: EvaluationSet, wanted: Array) -> Callable[[int], Tensor] | None:
    training, poses = eval_set.training, eval_set.images.poses
    if not training or training.poses is None or not np.isin(wanted, training.poses).all():
        return None
    assert poses is not None

    @lru_cache(maxsize=128)
    def in_pose(pose: str) -> Tensor:
        return median_image(training, np.flatnonzero(training.poses == pose))

    return lambda row: in_pose(poses[row])


def _by_landmarks(eval_set: EvaluationSet) -> Cases:
    pool, landmarks, rng = eval_set.pool, eval_set.landmarks, eval_set.rng("transfer")
    assert pool.labels is not None and landmarks is not None
    found = np.isfinite(landmarks).all(axis=(1, 2))
    cases = []
    for truth in rng.permutation(np.flatnonzero(found)):
        same = pool.labels == pool.labels[truth]
        styles = np.flatnonzero(same & ~eval_set.near[truth])
        others = np.flatnonzero(found & ~same & ~eval_set.near[truth])
        if len(styles) and len(others):
            nearest = others[landmark_error(landmarks[others], landmarks[truth]).argmin()]
            cases.append((nearest, rng.choice(styles), truth))
        if len(cases) == _L1_PAIRS * eval_set.samples:
            break
    if not cases:
        raise Unavailable("faces found in two people's photos, and two different photos of one")
    protocol = (
        "style from one photo of a person and content from the other people's photo nearest to a "
        f"second in {eval_set.landmark_source}, against that second photo"
    )
    content, style, truths = np.array(cases).T
    return Cases(pool, content, style, truths, protocol, _face_medians(eval_set, landmarks))


def _face_medians(eval_set: EvaluationSet, landmarks: Array) -> Callable[[int], Tensor] | None:
    if not eval_set.training:
        return None
    some = eval_set.training.subset(
        eval_set.rng("median").permutation(len(eval_set.training))[:_FACES_SEARCHED]
    )
    theirs = eval_set.landmarks_of(some)
    if theirs is None or theirs.shape[1:] != landmarks.shape[1:]:
        return None

    def nearest(row: int) -> Tensor:
        order = np.argsort(landmark_error(theirs, landmarks[row]))  # NaN sorts last.
        return median_image(some, order[:_FACES_IN_MEDIAN])

    return nearest


def _count(eval_set: EvaluationSet, possible: int) -> int:
    """A small set's images are each the truth of a few cases, not of hundreds."""
    return min(_L1_PAIRS * eval_set.samples, 4 * possible)


def _errors(
    metric: str,
    made: Answers,
    eval_set: EvaluationSet,
    cases: Cases,
    embed: Callable[[Tensor], Tensor],
    distance: Callable[[Tensor, Tensor], Array],
    most: int = 32,
) -> dict[str, Array]:
    """The model's and the floors'. All models meet the same cases, so they share the floors."""
    answers = {"model": made} | ({} if metric in eval_set.floors else _floor_answers(cases))
    parts: dict[str, list[Array]] = {name: [] for name in answers}
    for part in batches(len(cases.truth), eval_set.size, most):
        truth = embed(cases.images.images(cases.truth[part]))
        for name, answer in answers.items():
            parts[name].append(distance(embed(answer(np.arange(part.start, part.stop))), truth))
    errors = {name: np.concatenate(values) for name, values in parts.items()}
    return {"model": errors.pop("model")} | eval_set.floors.setdefault(metric, errors)


def _floor_answers(cases: Cases) -> dict[str, Answers]:
    answers: dict[str, Answers] = {
        "style_copy": lambda some: cases.images.images(cases.style[some]),
        "content_copy": lambda some: cases.images.images(cases.content[some]),
    }
    if (median := cases.median) is not None:
        answers["median"] = lambda some: torch.stack([median(row) for row in cases.truth[some]])
    return answers


def _findings(
    name: str, distance: str, errors: dict[str, Array], cases: Cases, backbone: str | None
) -> Findings:
    score = mean(errors["model"], *cases.units())
    protocol = f"{distance} of the translation with {cases.protocol}."
    findings = Findings({name: score.described(protocol, "lower", backbone=backbone)})
    for floor, words in _FLOORS.items():
        if floor in errors:
            findings.scores[f"{name}_{floor}"] = mean(errors[floor], *cases.units()).described(
                words, backbone=backbone, beside=name
            )
        else:
            findings.skipped[f"{name}_{floor}"] = "training images in the same poses (--train-data)"
    return findings


def _over_better_copy(error: Array, style_copy: Array, content_copy: Array) -> Array:
    return error / np.minimum(style_copy, content_copy)


def _worst(made: Answers, cases: Cases, errors: Array) -> Gallery:
    order = np.argsort(-errors)
    worst = order[np.sort(np.unique(cases.units()[1][order], return_index=True)[1])][:6]
    content, style, truth = (
        cases.images.images(rows[worst]) for rows in (cases.content, cases.style, cases.truth)
    )
    return Gallery(
        "Worst transfers, one an object",
        ("content", "style", "result", "truth"),
        [f"{cases.images.names[cases.truth[case]]}: L1 {errors[case]:.3f}" for case in worst],
        torch.stack([content, style, made(worst), truth], dim=1),
    )
