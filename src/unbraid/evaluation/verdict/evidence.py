"""Measuring a model against real pictures, and against answers that need no model."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.sampling import l1, median_image
from unbraid.evaluation.metrics.score import Array, Score, bootstrap, share
from unbraid.evaluation.metrics.swaps import kept_codes
from unbraid.evaluation.verdict.features import coarse_l1, detail, outlines, resized
from unbraid.evaluation.verdict.pairs import Partners, Questions
from unbraid.model.detail import detailed
from unbraid.model.translation import Encoded, Translator

Scores = dict[str, Score]

PAIRS = 48
_REFERENCES, _NEIGHBOURS = 256, 5


class NotFinite(Exception):
    """The model has diverged."""


def finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise NotFinite("The model gives values that are not finite.")
    return values


def ratio(part: Array, whole: Array, units: Array) -> Score:
    return bootstrap([part, whole], [units], lambda above, below: above / np.maximum(below, 1e-6))


def gather(model: Translator, tested: ImageSet, trained: ImageSet) -> Scores:
    """The scores that docs/verdict.md explains."""
    partners = Partners(tested, trained, PAIRS)
    units = partners.units(partners.rows)
    images, strangers = tested.images(partners.rows), partners.strangers()
    own, other = model.read(images), model.read(strangers)
    rebuilt = finite(model.decode(own.codes.map(finite)))
    restyled = finite(model.translate(own, other))
    reposed = finite(model.translate(other, own))

    rows = partners.rng.permutation(len(trained))[:_REFERENCES]
    median, seen = median_image(trained, np.sort(rows)), trained.images(rows[:PAIRS])
    scores = _reconstruction(rebuilt, images, median, units)
    on_trained = _reconstruction(
        finite(model.decode(model.encode(seen))), seen, median, rows[:PAIRS]
    )
    scores |= {f"{name}_trained": score for name, score in on_trained.items()}
    scores |= _looks(restyled, images, strangers, trained.subset(rows), units)
    for name, swapped in (("content", reposed), ("style", restyled)):
        scores |= _effect(name, swapped - rebuilt, strangers - images, units)
    if own.codes.style is not None and own.codes.label is not None:
        relabelled = finite(model.translate(own, other, only="label"))
        scores |= _effect("label", relabelled - rebuilt, strangers - images, units)
    scores |= _consistency(model.read(restyled), own, other)
    if model.networks.detail is not None:
        scores |= _with_detail(model, own, other, reposed, units)
    if questions := partners.questions():
        scores |= _transfer(model, questions, other)
    return scores


def _with_detail(
    model: Translator, own: Encoded, other: Encoded, drawn: Tensor, units: Array
) -> Scores:
    """Copying the photo would keep its subject too, so its pose is scored beside that."""
    assert own.images is not None and other.images is not None
    made, images = finite(detailed(model).translate(other, own)), own.images
    nearest = torch.cdist(resized(made, 8).flatten(1), resized(images, 8).flatten(1)).argmin(1)
    before, after = (1 - (outlines(x) * outlines(other.images)).sum(1) for x in (images, made))
    return {
        "photo_used": share(l1(made, drawn) > 1e-4, units),
        "photo_recognised": share(nearest.numpy() == np.arange(len(made)), units),
        "photo_pose_left": ratio(after.numpy(), before.numpy(), units),
    }


def _mean(values: Tensor, units: Array) -> Score:
    return bootstrap([values.numpy()], [units], least=-1, most=1)


def _reconstruction(rebuilt: Tensor, images: Tensor, median: Tensor, units: Array) -> Scores:
    # A model that draws noise in the right overall colour beats the plain median image.
    tint = (images - median).flatten(2).median(dim=2).values[..., None, None]
    tinted = (median + tint).clamp(0, 1)
    return {
        "reconstruction_l1": bootstrap([l1(rebuilt, images)], [units]),
        "error_ratio": ratio(coarse_l1(rebuilt, images), coarse_l1(tinted, images), units),
        "outline_match": _mean((outlines(rebuilt) * outlines(images)).sum(dim=1), units),
    }


def _looks(made: Tensor, content: Tensor, style: Tensor, real: ImageSet, units: Array) -> Scores:
    """Whether translations look like the data, with the real images that made them as the mark."""
    references = torch.cat([outlines(batch) for batch in real.batches(32)])

    def resemblance(pictures: Tensor) -> Array:
        nearest = (outlines(pictures) @ references.T).topk(min(_NEIGHBOURS + 1, len(real))).values
        return nearest[:, -_NEIGHBOURS:].mean(dim=1).numpy()  # The first may be the image itself.

    real_detail = np.maximum((detail(content) + detail(style)) / 2, 0.01)
    return {
        "realism": ratio(resemblance(made), resemblance(content), units),
        "detail": ratio(detail(made), real_detail, units),
    }


def _effect(name: str, change: Tensor, difference: Tensor, units: Array) -> Scores:
    """How far taking a code from another image moves the picture, and whether towards it."""
    change, difference = resized(change, 16).flatten(1), resized(difference, 16).flatten(1)
    moved, apart = change.abs().mean(dim=1).numpy(), difference.abs().mean(dim=1).numpy()
    return {
        f"{name}_effect": ratio(moved, apart, units),
        f"{name}_aim": _mean(F.cosine_similarity(change, difference), units),
    }


def _consistency(again: Encoded, content: Encoded, style: Encoded) -> Scores:
    """The model's own word, which can condemn it but never clear it."""
    kept = kept_codes(again.codes.map(finite), content=content.codes, rest=style.codes)
    pairs = np.arange(len(again))
    return {f"swap_consistency_{name}": share(hits, pairs) for name, hits in kept.items()}


def _transfer(model: Translator, questions: Questions, strangers: Encoded) -> Scores:
    content, truth, units = model.read(questions.content), questions.truth, questions.units
    error = coarse_l1(finite(model.translate(content, questions.style)), truth)
    if questions.pose_median is None:
        wrong = finite(model.translate(content, strangers[: len(content)]))
        return {"classmate_ratio": ratio(error, coarse_l1(wrong, truth), units)}
    copies = [coarse_l1(copy, truth) for copy in (questions.content, questions.style)]
    return {
        "transfer_to_copy": ratio(error, min(copies, key=np.sum), units),
        "transfer_to_median": ratio(error, coarse_l1(questions.pose_median, truth), units),
    }
