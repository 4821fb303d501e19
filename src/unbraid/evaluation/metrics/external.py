"""The metrics that need no codes, on translations whose pairs someone else chose."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from unbraid.data.grouping import members
from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.diversity import TRANSLATIONS, pairwise_lpips
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.faces import faces_of
from unbraid.evaluation.metrics.fidelity import fidelity_of
from unbraid.evaluation.metrics.lpips import LPIPS_BACKBONE
from unbraid.evaluation.metrics.sampling import batches, even_sample
from unbraid.evaluation.metrics.score import Array, Findings, Unavailable, mean
from unbraid.evaluation.metrics.source_leakage import source_leakage_of
from unbraid.evaluation.metrics.target_accuracy import Judge
from unbraid.evaluation.metrics.transfer import (
    Answers,
    Cases,
    pose_medians,
    transfer_l1_of,
    transfer_lpips_of,
)


@dataclass(frozen=True)
class ExternalTranslations:
    """An entry a translation, in random order. All but `outputs` are positions in the pool."""

    outputs: ImageSet
    contents: Array
    styles: Array
    """For a translation to a class by name, some real image of that class."""
    by_reference: Array
    truths: Array
    """The style's object in the content's pose, or -1."""
    families: Array
    """Equal for translations of one image into one class."""

    def made(self, chosen: Array) -> Iterator[Tensor]:
        return (self.outputs.images(chosen[p]) for p in batches(len(chosen), self.outputs.size))


def _some(eligible: Array, count: int, need: str) -> Array:
    if np.count_nonzero(eligible) < 2:
        raise Unavailable(need)
    return np.flatnonzero(eligible)[:count]


def _transfer(
    score: Callable[[Answers, EvaluationSet, Cases], Findings],
) -> Callable[..., Findings]:
    def run(external: ExternalTranslations, eval_set: EvaluationSet) -> Findings:
        need = "translations of which the data holds the true image (--labels and --poses)"
        chosen = _some(external.truths >= 0, len(external.truths), need)
        assert eval_set.pool.poses is not None
        content, style, truth = (
            a[chosen] for a in (external.contents, external.styles, external.truths)
        )
        protocol = "the table's pairs, against the real image of the style's object in that pose"
        cases = Cases(
            eval_set.pool,
            content,
            style,
            truth,
            protocol,
            pose_medians(eval_set, eval_set.pool.poses[truth]),
        )
        return score(lambda numbers: external.outputs.images(chosen[numbers]), eval_set, cases)

    return run


def _fidelity(external: ExternalTranslations, eval_set: EvaluationSet) -> Findings:
    need = "real images besides those that the table names (--train-data)"
    chosen = _some(np.isin(external.styles, eval_set.split.tested), eval_set.samples, need)
    known = even_sample(eval_set.split.known, eval_set.samples, eval_set.rng("fidelity"))
    return fidelity_of(external.made(chosen), eval_set, external.styles[chosen], known)


def _target_accuracy(external: ExternalTranslations, eval_set: EvaluationSet) -> Findings:
    judge = Judge(eval_set, eval_set.rng("target"))
    across = judge.labels[external.contents] != judge.labels[external.styles]
    eligible = across & np.isin(external.styles, judge.tested)
    chosen = _some(eligible, eval_set.samples, "translations from one class to another")
    contents, styles = external.contents[chosen], external.styles[chosen]
    return judge.translations(external.made(chosen), contents, styles, "On the table's pairs.")


def _source_leakage(external: ExternalTranslations, eval_set: EvaluationSet) -> Findings:
    labels, chosen = eval_set.pool.labels, np.unique(external.contents, return_index=True)[1]
    assert labels is not None
    chosen = np.sort(chosen)[: 2 * eval_set.samples]
    sources = external.contents[chosen]
    if len(np.unique(labels[sources])) < 2:
        raise Unavailable("content images of two or more classes")
    found = source_leakage_of(external.made(chosen), eval_set, sources, "as in the table")
    if (labels[sources] != labels[external.styles[chosen]]).all():
        found.notes.append(
            "No translation keeps its class, so the target tells on the source, and "
            "source_leakage is too high. Add translations within a class."
        )
    return found


def _diversity(external: ExternalTranslations, eval_set: EvaluationSet) -> Findings:
    families = [
        rows[:TRANSLATIONS] for rows in members(external.families).values() if len(rows) > 1
    ]
    if not (families := families[: max(eval_set.samples // 10, 4)]):
        raise Unavailable("several translations of one image into one class")
    spreads = np.array([pairwise_lpips(external.made(rows), eval_set) for rows in families])
    score = mean(spreads, eval_set.units[[external.contents[rows[0]] for rows in families]])
    words = f"Mean pairwise LPIPS among up to {TRANSLATIONS} translations of an image to a class."
    return Findings({"diversity": score.described(words, "higher", backbone=LPIPS_BACKBONE)})


def _faces(external: ExternalTranslations, eval_set: EvaluationSet) -> Findings:
    chosen = _some(
        np.ones_like(external.by_reference), eval_set.samples, "two or more translations"
    )
    found = faces_of(
        lambda: external.made(chosen), eval_set, external.contents[chosen], external.styles[chosen]
    )
    if not external.by_reference[chosen].all():
        found.notes.append("A class given by name is stood for by a random real face of it.")
    return found


EXTERNAL_METRICS: dict[str, Callable[[ExternalTranslations, EvaluationSet], Findings]] = {
    "transfer_l1": _transfer(transfer_l1_of),
    "transfer_lpips": _transfer(transfer_lpips_of),
    "fid": _fidelity,
    "target_accuracy": _target_accuracy,
    "source_leakage": _source_leakage,
    "diversity": _diversity,
    "faces": _faces,
}
