"""From the evidence to a grade, with its causes and the next thing to try."""

from dataclasses import dataclass
from typing import Any, Literal

from unbraid.codes import Autoencoder
from unbraid.data.imageset import ImageSet
from unbraid.evaluation.verdict.summary import verdict

Grade = Literal["good", "rough", "failed"]


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    reasons: list[str]
    scores: dict[str, Any]

    def lines(self) -> list[str]:
        return [f"Verdict: {self.grade}.", *self.reasons]

    def to_dict(self) -> dict[str, Any]:
        return {"grade": self.grade, "reasons": self.reasons, "scores": self.scores}


def judge(model: Autoencoder, unseen: ImageSet | None, trained: ImageSet) -> Verdict:
    reasons = verdict(model, unseen if unseen and len(unseen) > 1 else trained)
    return Verdict("rough" if reasons[-1].startswith("No code") else "failed", reasons, {})
