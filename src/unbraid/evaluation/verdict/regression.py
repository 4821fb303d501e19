"""Whether more training has harmed a model."""

from collections.abc import Iterator

import numpy as np

from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.sampling import even_sample, l1
from unbraid.evaluation.metrics.score import Array
from unbraid.evaluation.precision import full_float32
from unbraid.evaluation.verdict.evidence import NotFinite, finite, ratio
from unbraid.evaluation.verdict.grading import judge, translator_of
from unbraid.evaluation.verdict.pairs import Partners
from unbraid.model import Model
from unbraid.model.translation import Translator

_IMAGES, _QUESTIONS = 128, 48
# A rise must pass both: a share that stopping a few steps earlier or later can make, and a
# twentieth of a grey level.
_TOLERATED_RATIO, _TOLERATED_RISE = 1.03, 2e-4


@full_float32()
def is_worse(
    new: Model | Translator, old: Model | Translator, unseen: ImageSet | None, trained: ImageSet
) -> str | None:
    """Why `new` is worse than `old`, on the same images, or None if it is not."""
    try:
        before = dict(_errors(translator_of(old), unseen, trained))
    except NotFinite:
        return None
    try:
        after = dict(_errors(translator_of(new), unseen, trained))
    except NotFinite as error:
        return str(error)
    for name, (errors, units) in after.items():
        earlier = before[name][0]
        change = ratio(errors, earlier, units)
        certain = change.low is not None and change.low > 1
        large = change.value > _TOLERATED_RATIO and np.mean(errors - earlier) > _TOLERATED_RISE
        if certain and large:
            return f"The {name} rose from {earlier.mean():.4f} to {errors.mean():.4f}."
    verdict = judge(new, unseen, trained)
    if verdict.grade == "failed" and judge(old, unseen, trained).grade != "failed":
        return f"It now fails the verdict. {verdict.reasons[0]}"
    return None


def _errors(
    model: Translator, unseen: ImageSet | None, trained: ImageSet
) -> Iterator[tuple[str, tuple[Array, Array]]]:
    """Each kind of error by name, image by image, with the units of its interval."""
    for kind, images in (("training images", trained), ("unseen images", unseen)):
        if not images:
            continue
        rows = even_sample(images, _IMAGES, np.random.default_rng(0))
        errors = [
            l1(finite(model.decode(model.encode(batch))), batch)
            for batch in images.subset(rows).batches(model.batch_size)
        ]
        yield f"reconstruction error on {kind}", (np.concatenate(errors), rows)
        if asked := Partners(images, trained, _QUESTIONS).questions():
            made = finite(model.translate(asked.content, asked.style))
            yield f"transfer error on {kind}", (l1(made, asked.truth), asked.units)
