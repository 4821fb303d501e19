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
_SAME_PERSON = 0.6
_INNER_LIPS = 62, 66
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
    if models.knows_identity and eval_set.objects:
        findings.scores |= _same_person(made, reference, eval_set, style)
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


def _same_person(
    made: Faces, reference: Faces, eval_set: EvaluationSet, style: Array
) -> dict[str, Score]:
    """Against another photo of the person, since the style image's own pixels may be reused."""
    assert eval_set.face_models is not None
    rng, people = eval_set.rng("same_person"), eval_set.units
    choices = [np.flatnonzero((people == people[row]) & ~eval_set.near[row]) for row in style]
    asked = np.flatnonzero([len(rows) > 0 for rows in choices] & reference.found)
    if not len(asked):
        return {}
    others = np.array([rng.choice(choices[case]) for case in asked])
    other = eval_set.face_models(eval_set.real(others), identify=True)
    if not other.found.any():
        return {}

    def accepted(faces: Faces) -> Score:
        distances = np.linalg.norm(faces.identities[asked] - other.identities, axis=1)
        return share(distances[other.found] < _SAME_PERSON, people[style[asked[other.found]]])

    return {
        "same_person": accepted(made).described(
            f"Share of translations whose descriptor is within {_SAME_PERSON} of that of another "
            "photo of the reference's person. One with no face fails.",
            "higher",
            backbone=IDENTITY_FILE,
        ),
        "same_person_style_copy": accepted(reference).described(
            "Answering with the reference image.", backbone=IDENTITY_FILE, beside="same_person"
        ),
    }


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
    if errors["yaw_error"][1].any():
        scores["yaw_left"] = bootstrap(errors["yaw_error"], units, np.divide).described(
            "The mean yaw error over the reference's own. Doing nothing scores 1.",
            "lower",
            backbone=LANDMARK_FILE,
        )
    return scores | _mouth(made, source, units)


def _mouth(made: Array, source: Array, units: tuple[Array, Array]) -> dict[str, Score]:
    upper, lower = _INNER_LIPS
    a, b = (np.linalg.norm(marks[:, upper] - marks[:, lower], axis=1) for marks in (made, source))
    if min(a.std(), b.std()) < 1e-6:
        return {}

    def correlation(a: Array, b: Array, aa: Array, bb: Array, ab: Array) -> Array:
        return (ab - a * b) / np.sqrt((aa - a * a) * (bb - b * b))

    score = bootstrap([a, b, a * a, b * b, a * b], units, correlation, least=-1, most=1)
    protocol = "Correlation of the gap between the lips with the content image's."
    return {"mouth": score.described(protocol, "higher", backbone=LANDMARK_FILE)}
