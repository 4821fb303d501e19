"""Whether a translated face has the reference's identity, and the content's expression and pose."""

from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor

from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.face_geometry import (
    LANDMARK_SIDE,
    angle_error,
    head_pose,
    landmark_error,
)
from unbraid.evaluation.metrics.face_models import (
    FACE_MODELS_NEED,
    IDENTITY_FILE,
    LANDMARK_FILE,
    Faces,
)
from unbraid.evaluation.metrics.score import Array, Findings, Score, bootstrap, mean, share
from unbraid.model.translation import Translator

_GEOMETRY = "expression_error, yaw_error, pitch_error, roll_error"
_NO_FACES = "translations in which dlib finds a face"


def faces(model: Translator, eval_set: EvaluationSet) -> Findings:
    content, style = eval_set.pairs("faces", eval_set.samples)
    return faces_of(lambda: eval_set.translated(model, content, style), eval_set, content, style)


def faces_of(
    translations: Callable[[], Iterator[Tensor]],
    eval_set: EvaluationSet,
    content: Array,
    style: Array,
) -> Findings:
    units, findings = (eval_set.units[content], eval_set.units[style]), Findings()
    models = eval_set.face_models
    if models is None or not models.knows_identity:
        real = [eval_set.dinov2.of(eval_set.pool, rows) for rows in (content, style)]
        findings.scores |= _identity(
            "identity_similarity_dinov2",
            [eval_set.dinov2(translations()), *real],
            units,
            f"{eval_set.dinov2.backbone}, which is not a face recogniser",
        )
        findings.skipped["identity_similarity"] = f"dlib, and {IDENTITY_FILE} (--face-models)"
    if models is None:
        findings.skipped[_GEOMETRY] = FACE_MODELS_NEED
        return findings

    made, source, reference = (
        models(images, identify=True)
        for images in (translations(), eval_set.real(content), eval_set.real(style))
    )
    findings.scores["faces_detected"] = share(made.found, *units).described(
        "Share of translations in which a face is found. dlib's other scores leave out the rest.",
        "higher",
        backbone="dlib's HOG detector",
    )
    findings.scores["faces_detected_real"] = share(source.found, units[0]).described(
        "The real content images instead.", beside="faces_detected"
    )
    kept = made.found & source.found & reference.found
    if not kept.any():
        findings.skipped[f"identity_similarity, {_GEOMETRY}"] = _NO_FACES
        return findings
    units = units[0][kept], units[1][kept]
    if models.knows_identity:
        descriptors = [found.identities[kept] for found in (made, source, reference)]
        findings.scores |= _identity("identity_similarity", descriptors, units, IDENTITY_FILE)
    findings.scores |= _geometry([made, source, reference], kept, units)
    return findings


def _identity(
    name: str, descriptors: list[Array], units: tuple[Array, Array], backbone: str
) -> dict[str, Score]:
    made, source, reference = (d / np.linalg.norm(d, axis=1, keepdims=True) for d in descriptors)

    def similarity(other: Array) -> Score:
        return bootstrap([(other * reference).sum(axis=1)], units, least=-1, most=1)

    return {
        name: similarity(made).described(
            "Cosine between the descriptors of a translation and of its reference.",
            "higher",
            backbone=backbone,
        ),
        f"{name}_content_copy": similarity(source).described(
            "Answering with the content image.", backbone=backbone, beside=name
        ),
    }


def _geometry(found: list[Faces], kept: Array, units: tuple[Array, Array]) -> dict[str, Score]:
    made, source, reference = (each.landmarks[kept] for each in found)
    errors = {"expression_error": [landmark_error(other, source) for other in (made, reference)]}
    angles = [angle_error(head_pose(other), head_pose(source)) for other in (made, reference)]
    for axis, angle in enumerate(("yaw", "pitch", "roll")):
        errors[f"{angle}_error"] = [degrees[:, axis] for degrees in angles]
    scores = {}
    for name, (error, floor) in errors.items():
        words = (
            f"RMSE of the 68 landmarks, in pixels of a {LANDMARK_SIDE} px image,"
            if name == "expression_error"
            else "Degrees, by an average head fitted to the landmarks,"
        )
        scores[name] = mean(error, *units).described(
            f"{words} between a translation and its content image.", "lower", backbone=LANDMARK_FILE
        )
        scores[f"{name}_style_copy"] = mean(floor, *units).described(
            "Answering with the reference image.", backbone=LANDMARK_FILE, beside=name
        )
    return scores
