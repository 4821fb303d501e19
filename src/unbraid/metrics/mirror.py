"""Whether content is in use: mirroring the content image should mirror the result."""

import numpy as np

from unbraid.codes import Autoencoder
from unbraid.metrics.sampling import decode, encode, l1
from unbraid.metrics.score import Findings, mean, share
from unbraid.metrics.testbed import Testbed


def mirror(model: Autoencoder, bed: Testbed) -> Findings:
    content, style = bed.pairs("mirror", bed.samples)
    parts = []
    for contents, styles in zip(bed.real(content), bed.real(style), strict=True):
        codes = encode(model, styles)
        plain, turned = (
            decode(model, codes.replace(content=encode(model, images).content))
            for images in (contents, contents.flip(-1))
        )
        parts.append([l1(turned, plain.flip(-1)), l1(turned, plain), l1(plain, plain.flip(-1))])
    mirrored, unmirrored, ignored = np.concatenate(parts, axis=1)
    units = bed.units[content], bed.units[style]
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
