"""From scores to faults, each with the next thing to try.

docs/verdict.md lists every limit, with the trial runs that lie on each side of it.
"""

from dataclasses import dataclass

from unbraid.data.imageset import ImageSet
from unbraid.data.splits import classes_are_fine
from unbraid.evaluation.metrics.sampling import has_classes
from unbraid.evaluation.verdict.evidence import PAIRS, Scores
from unbraid.evaluation.verdict.suitability import (
    EMPTY_LABELS,
    FEW_IMAGES,
    LEAST_LABEL_SIGNAL,
    NOTHING_IN_COMMON,
    different_images,
)

_ENOUGH_UNSEEN, _WEAK = 8, 0.8
_LONGER = "Train for longer: repeat the command with --extend and a larger budget."
_MORE_IMAGES = "Add images: a few hundred give a rough result, and a few thousand a good one."
_LEAKS = "Train for longer with --extend, then see 'When something leaks' in the docs."


@dataclass(frozen=True)
class Case:
    scores: Scores
    unseen: int
    trained: ImageSet
    scattered: bool
    """Whether the training images have no layout in common."""
    codes: tuple[str, ...]

    def __getitem__(self, name: str) -> float:
        return self.scores[name].value

    def pooled(self, name: str) -> float:
        """Too little training shows in training images too, which steady a few unseen ones."""
        weight = min(self.unseen / PAIRS, 1) / 2
        return weight * self[name] + (1 - weight) * self[f"{name}_trained"]

    def surely_above(self, name: str, limit: float) -> bool:
        score = self.scores.get(name)
        return score is not None and score.low is not None and score.low > limit

    def surely_below(self, name: str, limit: float) -> bool:
        score = self.scores.get(name)
        return score is not None and score.high is not None and score.high < limit

    @property
    def empty_labels(self) -> bool:
        return "label_signal" in self.scores and self["label_signal"] < LEAST_LABEL_SIGNAL

    @property
    def has_true_answers(self) -> bool:
        return "transfer_to_copy" in self.scores and not self.empty_labels

    @property
    def one_look(self) -> bool:
        """Whether a swap has nothing to change: one class, and no style code."""
        return "style" not in self.codes and not has_classes(self.trained)


def failures(case: Case) -> list[str]:
    """Why the model is of no use. Swaps are judged only once it can draw."""
    reasons = [EMPTY_LABELS] if case.empty_labels and "label" in case.codes else []
    if case.scattered and not (case.unseen and case["outline_match"] >= 0.45):
        return [NOTHING_IN_COMMON, *reasons]
    if drawing := _cannot_draw(case):
        return [*reasons, drawing]
    return reasons or _cannot_translate(case)


def _learned_by_heart(case: Case) -> bool:
    outline, outline_trained = case["outline_match"], case["outline_match_trained"]
    error, error_trained = case["error_ratio"], case["error_ratio_trained"]
    return (
        (error > 0.7 and outline_trained > 0.5 and outline < 0.4 * outline_trained)
        or (error >= _WEAK and error_trained < 0.5 * error)
        or (case.surely_above("error_ratio", _WEAK) and error_trained < 0.75 * error)
    )


def _cannot_draw(case: Case) -> str | None:
    count = different_images(case.trained)
    if _learned_by_heart(case):
        return (
            f"The model has learned its {count:,} images by heart, and cannot draw others. "
            f"{_MORE_IMAGES}"
        )
    error, outline = case.pooled("error_ratio"), case.pooled("outline_match")
    realism, detail = case["realism"], case["detail"]
    advice = f"{_LONGER} {_MORE_IMAGES}" if count < FEW_IMAGES else _LONGER
    # A sharp, lifelike picture may be weak in L1 and still be of use.
    if error >= 0.95 or (error >= _WEAK and (detail < 0.5 or realism < 0.9)):
        return f"The model redraws images little or no better than their median does. {advice}"
    # A blur is of use only if it is accurate.
    if detail < 0.4 and (realism < 0.9 or (error >= 0.64 and outline < 0.3)):
        return f"The model draws only smudges of colour. {advice}"
    if realism < 0.6 or detail > 1.6:
        return f"Translations do not look like the data. {advice}"
    proven = case.has_true_answers and case.surely_below("transfer_to_median", 1)
    if not case.unseen and count < FEW_IMAGES and not proven:
        return (
            f"Nothing shows that the model works beyond its {count} images, and so few are "
            f"usually learned by heart. {_MORE_IMAGES}"
        )
    return None


def _cannot_translate(case: Case) -> list[str]:
    if case["content_effect"] < 0.1 or case.surely_below("content_aim", 0.05):
        return [f"The content code is ignored: results do not follow the content image. {_LEAKS}"]
    if case.one_look:
        return []
    # A broad class may be one attribute, which rightly changes little of the picture.
    broad = has_classes(case.trained) and not classes_are_fine(case.trained.labels)
    if case["style_effect"] < (0.03 if broad else 0.1):
        return [f"The style image is ignored: results hardly change with it. {_LEAKS}"]
    if any(case.surely_below(f"swap_consistency_{part}", 0.5) for part in ("content", "rest")):
        return [f"Swaps are below chance: results hold codes of the wrong image. {_LEAKS}"]
    if case.has_true_answers and _no_transfer(case):
        return [f"Translations are no nearer the true picture than a copy of an input is. {_LEAKS}"]
    return []


def _no_transfer(case: Case) -> bool:
    # Where poses are coarse, even a sound model is near a copy's error, but its style is on aim.
    near_copy = case["transfer_to_copy"] >= 0.9 and case.surely_above("transfer_to_median", 1)
    return case.surely_above("transfer_to_copy", 1) or (near_copy and case["style_aim"] < 0.4)


def flaws(case: Case) -> list[str]:
    """What keeps a working model from being good."""
    return _drawing_flaws(case) + _swapping_flaws(case) + _doubts(case)


def _drawing_flaws(case: Case) -> list[str]:
    reasons = []
    if case["error_ratio"] > 0.65 or case["outline_match"] < 0.5:
        overfit = case["error_ratio_trained"] < 0.7 * case["error_ratio"]
        advice = _MORE_IMAGES if overfit else _LONGER
        reasons.append(f"Images are redrawn only roughly. {advice}")
    # Where the photo supplies the detail, few users see the drawing.
    if case["detail"] < 0.6 and not case.surely_above("photo_used", 0.5):
        reasons.append(
            "Translations are blurred. Train for longer. overlord draws the sharpest. On sets of "
            "objects, kin is sharper with --set adversarial.weight=0.015."
        )
    return reasons


def _swapping_flaws(case: Case) -> list[str]:
    if case.one_look:
        return ["The images are of one class, so swaps cannot be judged. Add another class."]
    reasons = [
        f"Results follow the {name} image only weakly. {_LEAKS}"
        for name in ("content", "style")
        if case[f"{name}_effect"] < 0.15 or case[f"{name}_aim"] < 0.2
    ]
    if "label_effect" in case.scores and has_classes(case.trained) and case["label_effect"] < 0.02:
        reasons.append(f"The label code is ignored: only the style changes the picture. {_LEAKS}")
    if case.has_true_answers and not case.surely_below("transfer_to_median", 1):
        reasons.append(f"Translations are no truer than the median image in that pose. {_LEAKS}")
    by_classmates = "classmate_ratio" in case.scores and classes_are_fine(case.trained.labels)
    if by_classmates and not case.empty_labels and case["classmate_ratio"] > 0.97:
        reasons.append(f"A classmate's style fits no better than a stranger's. {_LEAKS}")
    return reasons


def _doubts(case: Case) -> list[str]:
    if not case.unseen:
        return [
            "No image was kept from training, so the model is untested on new ones. "
            "Look at a grid of new images, or start a new run with --holdout."
        ]
    if case.unseen < _ENOUGH_UNSEEN:
        return [
            f"Too few images were kept from training to be sure: {case.unseen}. "
            "Look at a grid of new images, or add images."
        ]
    return []
