"""How much the translations of one image into one class differ from one another."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from unbraid.codes import Autoencoder, Codes
from unbraid.data.grouping import members
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.lpips import LPIPS_BACKBONE
from unbraid.evaluation.metrics.named_classes import NAMED_NEED, with_these_classes
from unbraid.evaluation.metrics.sampling import decoded, encode_all, has_classes, partners, unlike
from unbraid.evaluation.metrics.score import Array, Findings, Unavailable, mean

TRANSLATIONS = 10


def pairwise_lpips(images: Iterable[Tensor], eval_set: EvaluationSet) -> float:
    """The mean squared distance over all pairs is twice the unbiased variance."""
    return 2 * float(torch.cat([eval_set.lpips.embed(made) for made in images]).var(dim=0).sum())


def diversity(model: Autoencoder, eval_set: EvaluationSet) -> Findings:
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
    contents = encode_all(model, pool.subset(sources)).content
    units: list[Array] = [eval_set.units[sources], *([targets] if eval_set.objects else [])]

    def spread(case: int, codes: Codes) -> float:
        codes = codes.replace(content=contents[[case] * len(codes)])
        return pairwise_lpips(decoded(model, codes, eval_set.size), eval_set)

    spreads = [spread(i, encode_all(model, pool.subset(rows))) for i, rows in enumerate(references)]
    origin = "of one class" if has_classes(pool) else "drawn at random"
    findings = Findings()
    findings.scores["diversity"] = mean(np.array(spreads), *units).described(
        f"Mean pairwise LPIPS among translations of one image by up to {TRANSLATIONS} references "
        f"{origin}.",
        "higher",
        backbone=LPIPS_BACKBONE,
    )
    if (named := with_these_classes(model, eval_set)) is None:
        findings.skipped["diversity_named"] = NAMED_NEED
        return findings
    spreads = [
        spread(case, named.class_codes(pool.classes[label], TRANSLATIONS, eval_set.seed + case))
        for case, label in enumerate(targets)
    ]
    findings.scores["diversity_named"] = mean(np.array(spreads), *units).described(
        f"Mean pairwise LPIPS among {TRANSLATIONS} translations of one image to a class by name, "
        "with styles that the model keeps. 0 for a model with no style code.",
        "higher",
        backbone=LPIPS_BACKBONE,
    )
    return findings
