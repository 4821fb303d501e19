"""How much the translations of one image into one class differ from one another."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from unbraid.codes import Autoencoder, Codes
from unbraid.data.turns import members
from unbraid.metrics.lpips import LPIPS_BACKBONE
from unbraid.metrics.named_classes import NAMED_NEED, with_these_classes
from unbraid.metrics.sampling import decoded, encode_all, has_classes, partners, unlike
from unbraid.metrics.score import Array, Findings, Unavailable, mean
from unbraid.metrics.testbed import Testbed

TRANSLATIONS = 10


def pairwise_lpips(images: Iterable[Tensor], bed: Testbed) -> float:
    """The mean squared distance over all pairs is twice the unbiased variance."""
    return 2 * float(torch.cat([bed.lpips.embed(made) for made in images]).var(dim=0).sum())


def diversity(model: Autoencoder, bed: Testbed) -> Findings:
    pool, rng = bed.pool, bed.rng("diversity")
    kinds = pool.labels if pool.labels is not None else np.zeros(len(pool), dtype=np.int64)
    classes = {label: rows for label, rows in members(kinds).items() if len(rows) > 1}
    if not classes:
        raise Unavailable("a class with two or more images")
    targets = np.resize(rng.permutation(list(classes)), min(max(bed.samples // 10, 4), len(pool)))
    references = [rng.permutation(classes[label])[:TRANSLATIONS] for label in targets]
    sources = partners(np.array([rows[0] for rows in references]), unlike(pool), rng)
    contents = encode_all(model, pool.subset(sources)).content
    units: list[Array] = [bed.units[sources], *([targets] if bed.objects else [])]

    def spread(case: int, codes: Codes) -> float:
        codes = codes.replace(content=contents[[case] * len(codes)])
        return pairwise_lpips(decoded(model, codes, bed.size), bed)

    spreads = [spread(i, encode_all(model, pool.subset(rows))) for i, rows in enumerate(references)]
    origin = "of one class" if has_classes(pool) else "drawn at random"
    findings = Findings()
    findings.scores["diversity"] = mean(np.array(spreads), *units).described(
        f"Mean pairwise LPIPS among translations of one image by up to {TRANSLATIONS} references "
        f"{origin}.",
        "higher",
        backbone=LPIPS_BACKBONE,
    )
    if (named := with_these_classes(model, bed)) is None:
        findings.skipped["diversity_named"] = NAMED_NEED
        return findings
    spreads = [
        spread(case, named.class_codes(pool.classes[label], TRANSLATIONS, bed.seed + case))
        for case, label in enumerate(targets)
    ]
    findings.scores["diversity_named"] = mean(np.array(spreads), *units).described(
        f"Mean pairwise LPIPS among {TRANSLATIONS} translations of one image to a class by name, "
        "with styles that the model keeps. 0 for a model with no style code.",
        "higher",
        backbone=LPIPS_BACKBONE,
    )
    return findings
