"""How much the translations of one image into one class differ from one another."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from unbraid.data.grouping import members
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.lpips import LPIPS_BACKBONE
from unbraid.evaluation.metrics.named_classes import NAMED_NEED, knows_classes
from unbraid.evaluation.metrics.sampling import batches, has_classes, partners, translate, unlike
from unbraid.evaluation.metrics.score import Array, Findings, Unavailable, mean
from unbraid.model.translation import Encoded, Translator

TRANSLATIONS = 10


def pairwise_lpips(images: Iterable[Tensor], eval_set: EvaluationSet) -> float:
    """The mean squared distance over all pairs is twice the unbiased variance."""
    return 2 * float(torch.cat([eval_set.lpips.embed(made) for made in images]).var(dim=0).sum())


def diversity(model: Translator, eval_set: EvaluationSet) -> Findings:
    pool, rng = eval_set.pool, eval_set.rng("diversity")
    kinds = pool.labels if pool.labels is not None else np.zeros(len(pool), dtype=np.int64)
    classes = {label: rows for label, rows in members(kinds).items() if len(rows) > 1}
    if not classes:
        raise Unavailable("a class with two or more images")
    targets = np.resize(
        rng.permutation(list(classes)), min(max(eval_set.samples // 10, 4), len(pool))
    )
    references = [rng.permutation(classes[label])[:TRANSLATIONS] for label in targets]
    sources = partners(np.array([rows[0] for rows in references]), unlike(pool), rng)
    contents = model.read(pool.images(sources))
    units: list[Array] = [eval_set.units[sources], *([targets] if eval_set.objects else [])]

    def spread(case: int, styles: Tensor | Encoded) -> float:
        made = translate(model, contents[[case]], styles)
        return pairwise_lpips((made[part] for part in batches(len(made), eval_set.size)), eval_set)

    spreads = [spread(case, pool.images(rows)) for case, rows in enumerate(references)]
    origin = "of one class" if has_classes(pool) else "drawn at random"
    findings = Findings()
    findings.scores["diversity"] = mean(np.array(spreads), *units).described(
        f"Mean pairwise LPIPS among translations of one image by up to {TRANSLATIONS} references "
        f"{origin}.",
        "higher",
        backbone=LPIPS_BACKBONE,
    )
    if not knows_classes(model, eval_set):
        findings.skipped["diversity_named"] = NAMED_NEED
        return findings
    named = [
        model.class_codes(pool.classes[label], TRANSLATIONS, eval_set.seed + case)
        for case, label in enumerate(targets)
    ]
    spreads = [spread(case, Encoded(codes)) for case, codes in enumerate(named)]
    findings.scores["diversity_named"] = mean(np.array(spreads), *units).described(
        f"Mean pairwise LPIPS among {TRANSLATIONS} translations of one image to a class by name, "
        "with styles that the model keeps. 0 for a model with no style code.",
        "higher",
        backbone=LPIPS_BACKBONE,
    )
    return findings
