"""Whether a translation can be told for its style image's subject, of whatever kind."""

import numpy as np

from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.score import Findings, share
from unbraid.model.translation import Translator

_AMONG = 100


def same_object(model: Translator, eval_set: EvaluationSet) -> Findings:
    """By a network that no method trains with."""
    style, content = eval_set.pairs("same_object", _AMONG)
    made = eval_set.inception(eval_set.translated(model, content, style))
    real = eval_set.inception.of(eval_set.pool, style)
    nearest = (made @ (real / np.linalg.norm(real, axis=1, keepdims=True)).T).argmax(axis=1)
    score = share(nearest == np.arange(len(style)), eval_set.units[style]).described(
        f"Share of translations that are most like their own style image, among {len(style)}. "
        "Copying that image scores 1, so read it beside a score of pose.",
        "higher",
        backbone=eval_set.inception.backbone,
    )
    return Findings({"same_object": score})
