"""Whether content is in use: mirroring the content image should mirror the result."""

import numpy as np

from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.sampling import l1, translate
from unbraid.evaluation.metrics.score import Findings, mean, share
from unbraid.model.translation import Translator


def mirror(model: Translator, eval_set: EvaluationSet) -> Findings:
    content, style = eval_set.pairs("mirror", eval_set.samples)
    parts = []
    for contents, styles in zip(eval_set.real(content), eval_set.real(style), strict=True):
        style_side = model.read(styles)
        plain = translate(model, contents, style_side)
        turned = translate(model, contents.flip(-1), style_side)
        parts.append([l1(turned, plain.flip(-1)), l1(turned, plain), l1(plain, plain.flip(-1))])
    mirrored, unmirrored, ignored = np.concatenate(parts, axis=1)
    units = eval_set.units[content], eval_set.units[style]
    return Findings(
        {
            "mirror": share(mirrored < unmirrored, *units).described(
                "Share of pairs in which the translation of the mirrored content image is nearer "
                "(L1) the mirrored translation than the unmirrored one. An ignored content code "
                "scores 0.",
                "higher",
            ),
            "mirror_l1": mean(mirrored, *units).described(
                "L1 from the translation of the mirrored content image to the mirrored "
                "translation.",
                "lower",
            ),
            "mirror_l1_unmirrored": mean(unmirrored, *units).described(
                "To the unmirrored translation instead.", beside="mirror_l1"
            ),
            "mirror_l1_ignored": mean(ignored, *units).described(
                "What an ignored content code would score: L1 from the translation to its own "
                "mirror image.",
                beside="mirror_l1",
            ),
        }
    )
