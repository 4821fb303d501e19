"""The metrics that need no codes, on translations whose pairs someone else chose."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from unbraid.data.imageset import ImageSet
from unbraid.data.turns import members
from unbraid.metrics.diversity import TRANSLATIONS, pairwise_lpips
from unbraid.metrics.faces import faces_of
from unbraid.metrics.fidelity import fidelity_of
from unbraid.metrics.lpips import LPIPS_BACKBONE
from unbraid.metrics.sampling import batches, even_sample, side
from unbraid.metrics.score import Array, Findings, Unavailable, mean
from unbraid.metrics.source_leakage import source_leakage_of
from unbraid.metrics.target_accuracy import Judge
from unbraid.metrics.testbed import Testbed
from unbraid.metrics.transfer import Answers, Cases, pose_medians, transfer_l1_of, transfer_lpips_of


@dataclass(frozen=True)
class Given:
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
        return (self.outputs.images(chosen[p]) for p in batches(len(chosen), side(self.outputs)))


def _some(eligible: Array, count: int, need: str) -> Array:
    if np.count_nonzero(eligible) < 2:
        raise Unavailable(need)
    return np.flatnonzero(eligible)[:count]


def _transfer(score: Callable[[Answers, Testbed, Cases], Findings]) -> Callable[..., Findings]:
    def run(given: Given, bed: Testbed) -> Findings:
        need = "translations of which the data holds the true image (--labels and --poses)"
        chosen = _some(given.truths >= 0, len(given.truths), need)
        assert bed.pool.poses is not None
        content, style, truth = (a[chosen] for a in (given.contents, given.styles, given.truths))
        protocol = "the table's pairs, against the real image of the style's object in that pose"
        cases = Cases(
            bed.pool, content, style, truth, protocol, pose_medians(bed, bed.pool.poses[truth])
        )
        return score(lambda numbers: given.outputs.images(chosen[numbers]), bed, cases)

    return run


def _fidelity(given: Given, bed: Testbed) -> Findings:
    need = "real images besides those that the table names (--train-data)"
    chosen = _some(np.isin(given.styles, bed.split.tested), bed.samples, need)
    known = even_sample(bed.split.known, bed.samples, bed.rng("fidelity"))
    return fidelity_of(given.made(chosen), bed, given.styles[chosen], known)


def _target_accuracy(given: Given, bed: Testbed) -> Findings:
    judge = Judge(bed, bed.rng("target"))
    across = judge.labels[given.contents] != judge.labels[given.styles]
    eligible = across & np.isin(given.styles, judge.tested)
    chosen = _some(eligible, bed.samples, "translations from one class to another")
    contents, styles = given.contents[chosen], given.styles[chosen]
    return judge.translations(given.made(chosen), contents, styles, "On the table's pairs.")


def _source_leakage(given: Given, bed: Testbed) -> Findings:
    labels, chosen = bed.pool.labels, np.unique(given.contents, return_index=True)[1]
    assert labels is not None
    chosen = np.sort(chosen)[: 2 * bed.samples]
    sources = given.contents[chosen]
    if len(np.unique(labels[sources])) < 2:
        raise Unavailable("content images of two or more classes")
    found = source_leakage_of(given.made(chosen), bed, sources, "as in the table")
    if (labels[sources] != labels[given.styles[chosen]]).all():
        found.notes.append(
            "No translation keeps its class, so the target tells on the source, and "
            "source_leakage is too high. Add translations within a class."
        )
    return found


def _diversity(given: Given, bed: Testbed) -> Findings:
    families = [rows[:TRANSLATIONS] for rows in members(given.families).values() if len(rows) > 1]
    if not (families := families[: max(bed.samples // 10, 4)]):
        raise Unavailable("several translations of one image into one class")
    spreads = np.array([pairwise_lpips(given.made(rows), bed) for rows in families])
    score = mean(spreads, bed.units[[given.contents[rows[0]] for rows in families]])
    words = f"Mean pairwise LPIPS among up to {TRANSLATIONS} translations of an image to a class."
    return Findings({"diversity": score.described(words, "higher", backbone=LPIPS_BACKBONE)})


def _faces(given: Given, bed: Testbed) -> Findings:
    chosen = _some(np.ones_like(given.by_reference), bed.samples, "two or more translations")
    found = faces_of(lambda: given.made(chosen), bed, given.contents[chosen], given.styles[chosen])
    if not given.by_reference[chosen].all():
        found.notes.append("A class given by name is stood for by a random real face of it.")
    return found


GIVEN_METRICS: dict[str, Callable[[Given, Testbed], Findings]] = {
    "transfer_l1": _transfer(transfer_l1_of),
    "transfer_lpips": _transfer(transfer_lpips_of),
    "fid": _fidelity,
    "target_accuracy": _target_accuracy,
    "source_leakage": _source_leakage,
    "diversity": _diversity,
    "faces": _faces,
}
