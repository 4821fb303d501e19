"""Grading a finished model, in words and as JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal

from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.score import Score
from unbraid.evaluation.precision import full_float32
from unbraid.evaluation.verdict.evidence import NotFinite, Scores, gather
from unbraid.evaluation.verdict.rules import Case, failures, flaws
from unbraid.evaluation.verdict.suitability import (
    different_images,
    label_signal,
    nothing_in_common,
)
from unbraid.model import Model
from unbraid.model.translation import Translator

Grade = Literal["good", "rough", "failed"]

_WORKS = (
    "New images are redrawn well, translations look like the data, and each code moves the "
    "picture its own way. Look at a grid of your own pictures before you rely on it."
)


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    reasons: list[str]
    """Each gives a cause and the next thing to try. The weightiest is first."""
    scores: Scores = field(default_factory=dict)
    unseen: int = 0
    """How many images there were that training never saw."""

    def lines(self) -> list[str]:
        lines = [f"Verdict: {self.grade}.", *self.reasons]
        if self.scores:
            images = "images that training never saw" if self.unseen else "training images"
            lines.append(
                f"On {images}, the reconstruction error is "
                f"{self.scores['reconstruction_l1'].value:.3f} (L1). At a coarse scale, that is "
                f"{_with_interval(self.scores['error_ratio'])} times the tinted median image's."
            )
        if "photo_used" in self.scores:
            lines.append(
                f"{self.scores['photo_used'].value:.0%} of translations are near enough in pose "
                "to keep the photo's own pixels."
            )
        return lines

    def to_dict(self) -> dict[str, Any]:
        scores = {
            name: {"value": score.value, "low": score.low, "high": score.high}
            for name, score in self.scores.items()
        }
        return {
            "grade": self.grade,
            "reasons": list(self.reasons),
            "scores": scores,
            "unseen_images": self.unseen,
        }


def translator_of(model: Model | Translator) -> Translator:
    return model.translator if isinstance(model, Model) else model


@full_float32()
def judge(model: Model | Translator, unseen: ImageSet | None, trained: ImageSet) -> Verdict:
    """Grade a model on the images that it never saw. Without any, it is rough at best."""
    translator, count = translator_of(model), len(unseen or ())
    if different_images(trained) < 2:
        reason = "The training images are all the same, so there is nothing to learn. Add others."
        return Verdict("failed", [reason], unseen=count)
    try:
        scores = gather(translator, unseen or trained, trained)
    except NotFinite as error:
        reason = f"{error} Start again with lower rates, or with --set runtime.precision=fp32."
        return Verdict("failed", [reason], unseen=count)
    if (signal := label_signal(trained)) is not None:
        scores["label_signal"] = Score(signal, None, None, len(trained))
    codes = tuple(translator.encode(trained.images([0])).present())
    case = Case(scores, count, trained, nothing_in_common(trained), codes)
    if reasons := failures(case):
        return Verdict("failed", reasons, scores, count)
    reasons = flaws(case)
    return Verdict("rough" if reasons else "good", reasons or [_WORKS], scores, count)


def _with_interval(score: Score) -> str:
    interval = "" if score.low is None else f" ({score.low:.2f} to {score.high:.2f})"
    return f"{score.value:.2f}{interval}"
