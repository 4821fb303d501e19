"""The groups of metrics, what each needs, and which of them `--metrics` names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from unbraid.errors import UnbraidError, nearest_names
from unbraid.evaluation.metrics.diversity import diversity
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.face_models import FACE_MODELS_NEED
from unbraid.evaluation.metrics.faces import faces
from unbraid.evaluation.metrics.fidelity import fidelity
from unbraid.evaluation.metrics.lpips import SMALLEST_SIDE
from unbraid.evaluation.metrics.mirror import mirror
from unbraid.evaluation.metrics.probes import probes
from unbraid.evaluation.metrics.reconstruction import reconstruction_l1, reconstruction_lpips
from unbraid.evaluation.metrics.same_object import same_object
from unbraid.evaluation.metrics.sampling import has_classes
from unbraid.evaluation.metrics.score import Findings
from unbraid.evaluation.metrics.source_leakage import source_leakage
from unbraid.evaluation.metrics.swaps import swap_scores
from unbraid.evaluation.metrics.target_accuracy import target_accuracy
from unbraid.evaluation.metrics.transfer import transfer_l1, transfer_lpips
from unbraid.nn.pretrained import DINOV2, INCEPTION, VGG16
from unbraid.sizes import sides

MetricName = Literal[
    "all", "quick", "reconstruction", "reconstruction_l1", "reconstruction_lpips", "swaps",
    "swap_consistency", "control", "mirror", "transfer", "transfer_l1", "transfer_lpips",
    "transfer_ratio", "probes", "label_from_content", "pose_from", "landmarks_from", "translation",
    "fid", "kid", "target_accuracy", "source_leakage", "diversity", "faces", "identity_similarity",
    "expression_error", "yaw_error", "pitch_error", "roll_error", "same_person", "yaw_left",
    "mouth", "same_object",
]  # fmt: skip

WITH_DETAIL = "detail_"


@dataclass(frozen=True)
class Group:
    name: str
    measure: Callable[[Any, EvaluationSet], Findings]
    backbone: str | None = None
    lacks: Callable[[EvaluationSet], str | None] = lambda eval_set: None
    """What the data would need, if it does not allow the group."""
    aliases: tuple[str, ...] = ()
    with_detail: bool = False
    """Whether it is measured a second time, with the detail stage."""

    def need(self, eval_set: EvaluationSet) -> str | None:
        if self.backbone == VGG16 and min(sides(eval_set.size)) < SMALLEST_SIDE:
            return f"images of at least {SMALLEST_SIDE} pixels"
        return self.lacks(eval_set)

    def weights(self, eval_set: EvaluationSet) -> list[str]:
        if self.name == "faces" and eval_set.face_models and eval_set.face_models.knows_identity:
            return []
        return [self.backbone] if self.backbone else []


def _classes(eval_set: EvaluationSet) -> str | None:
    return None if has_classes(eval_set.images) else "two or more classes (--labels)"


def _truth(eval_set: EvaluationSet) -> str | None:
    if eval_set.images.poses is not None and has_classes(eval_set.images):
        return None
    if eval_set.faces and eval_set.objects:
        return None if eval_set.has_landmarks else f"landmarks: {FACE_MODELS_NEED}"
    return (
        "two or more objects seen in the same poses (--labels and --poses), or faces labelled by "
        "person (--faces and --objects)"
    )


def _faces(eval_set: EvaluationSet) -> str | None:
    return None if eval_set.faces else "images of human faces (--faces)"


GROUPS = (
    Group("reconstruction_l1", reconstruction_l1, aliases=("reconstruction",)),
    Group("reconstruction_lpips", reconstruction_lpips, VGG16, aliases=("reconstruction",)),
    Group("swaps", swap_scores, aliases=("swap_consistency", "control")),
    Group("mirror", mirror),
    Group("transfer_l1", transfer_l1, None, _truth, ("transfer", "transfer_ratio"), True),
    Group("transfer_lpips", transfer_lpips, VGG16, _truth, ("transfer",), True),
    Group("probes", probes, aliases=("label_from_content", "pose_from", "landmarks_from")),
    Group("fid", fidelity, INCEPTION, aliases=("translation", "kid"), with_detail=True),
    Group("same_object", same_object, INCEPTION, with_detail=True),
    Group("target_accuracy", target_accuracy, DINOV2, _classes, ("translation",)),
    Group("source_leakage", source_leakage, DINOV2, _classes, ("translation",)),
    Group("diversity", diversity, VGG16, aliases=("translation",)),
    Group(
        "faces",
        faces,
        DINOV2,
        _faces,
        (
            *("identity_similarity", "same_person", "expression_error", "mouth"),
            *("yaw_error", "yaw_left", "pitch_error", "roll_error"),
        ),
        with_detail=True,
    ),
)


def choose_groups(names: Sequence[str] | str | None) -> list[Group]:
    """By the names of groups or of their metrics, which may be separated by commas."""
    if not names:
        return list(GROUPS)
    known: dict[str, list[Group]] = {"all": list(GROUPS)}
    known["quick"] = [group for group in GROUPS if group.backbone is None]
    for group in GROUPS:
        for name in (group.name, *group.aliases):
            known.setdefault(name, []).append(group)
    chosen = []
    typed = names if isinstance(names, str) else ",".join(names)
    for name in typed.lower().replace("-", "_").replace(",", " ").split():
        name = name.removeprefix(WITH_DETAIL)
        # A metric's name begins with that of its group, or with one of the aliases.
        starts = [start for start in known if f"{name}_".startswith((f"{start}_", f"{start}/"))]
        start = max(starts, key=len, default=None)
        if start is None or (start != name and len(known[start]) > 1):
            raise UnbraidError(
                f"There is no metric called '{name}'. The nearest are {nearest_names(name, known)}."
            )
        chosen += known[start]
    return [group for group in GROUPS if group in chosen] or list(GROUPS)
