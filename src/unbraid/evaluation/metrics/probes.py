"""Leakage: what a small network can read from a code that should not hold it."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import Tensor

from unbraid.evaluation.metrics.duplicates import clusters, splits
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.face_geometry import LANDMARK_SIDE, landmark_error
from unbraid.evaluation.metrics.sampling import encode_all, has_classes
from unbraid.evaluation.metrics.score import Array, Findings, Score, Unavailable, mean, share
from unbraid.model.translation import Translator

FOLDS = 4
CHANCE = "Always answering with the commonest one."
_STEPS = 300
_BATCH = 128
_MOST_POSES = 512
_MOST_IN_TRAINING = 2048
_TOO_FEW = "several images of each class or pose that are not near-duplicates of one another"

Learner = Callable[[int], Any]


def perceptron(examples: int) -> Any:
    """Two layers, trained for the same number of steps whatever the number of examples."""
    batch = min(_BATCH, examples)
    epochs = math.ceil(_STEPS / math.ceil(examples / batch))
    network = MLPClassifier(
        (256,),
        batch_size=batch,
        learning_rate_init=3e-3,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    )
    return make_pipeline(StandardScaler(), network)


def logistic(examples: int) -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))


def fit(learner: Learner, features: Array, targets: Array) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The step count is the protocol.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return learner(len(targets)).fit(features, targets)


def probe(
    features: Array,
    targets: Array,
    near: Array,
    units: Array,
    rng: np.random.Generator,
    *,
    groups: Array | None = None,
    learner: Learner = perceptron,
) -> tuple[Score, Score]:
    """Cross-validated accuracy, and the share of the commonest target among those tested."""
    hits = np.full(len(targets), np.nan)
    for train, test in splits(targets, near, FOLDS, rng, groups):
        # A target that the probe never met is a sure miss, which would pass for no leakage.
        test = test[np.isin(targets[test], targets[train])]
        if len(test) and len(np.unique(targets[train])) > 1:
            fitted = fit(learner, features[train], targets[train])
            hits[test] = fitted.predict(features[test]) == targets[test]
    tested = np.isfinite(hits)
    if 2 * tested.sum() < len(targets):
        raise Unavailable(_TOO_FEW)
    count = int(tested.sum())
    chance = float(np.bincount(targets[tested]).max() / count)
    return share(hits[tested], units[tested]), Score(chance, chance, chance, count)


def label_leakage(
    codes: Tensor, labels: Tensor | Array, hashes: Array | None = None, seed: int = 0
) -> tuple[float, float] | None:
    """Accuracy and chance of the label-from-codes probe, for a curve over training.

    Rows with equal `hashes` stay on one side. None if the classes are too small to probe.
    """
    rng, targets = np.random.default_rng(seed), np.asarray(labels)
    # Whole classes, or ten thousand of them would leave one image each.
    place = rng.permutation(targets.max() + 1)[targets]
    classes = np.unique(place)[: _MOST_IN_TRAINING // 16]
    rows = np.sort(rng.permutation(np.flatnonzero(np.isin(place, classes)))[:_MOST_IN_TRAINING])
    keys = rows if hashes is None else hashes[rows]
    near, features = keys[:, None] == keys, codes.detach()[rows].float().cpu().numpy()
    if not np.isfinite(features).all():
        return None
    try:
        accuracy, chance = probe(features, targets[rows], near, clusters(near), rng)
    except Unavailable:
        return None
    return accuracy.value, chance.value


def probes(model: Translator, eval_set: EvaluationSet) -> Findings:
    codes = {
        name: code.numpy() for name, code in encode_all(model, eval_set.pool).present().items()
    }
    content, findings = codes.pop("content"), Findings()
    parts: dict[str, Callable[[], dict[str, Score]]] = {
        "label_from_content": lambda: _labels(content, eval_set),
        "pose_from_*": lambda: _poses(codes, eval_set),
        "landmarks_from_*": lambda: _landmarks(codes, eval_set),
    }
    for name, measure in parts.items():
        try:
            findings.scores |= measure()
        except Unavailable as need:
            findings.skipped[name] = str(need)
    return findings


def _labels(content: Array, eval_set: EvaluationSet) -> dict[str, Score]:
    labels, name = eval_set.pool.labels, "label_from_content"
    if labels is None or not has_classes(eval_set.pool):
        raise Unavailable("two or more classes (--labels)")
    accuracy, chance = probe(content, labels, eval_set.near, eval_set.units, eval_set.rng("labels"))
    scores = {
        name: accuracy.described(_protocol("class", "content"), "lower"),
        f"{name}_chance": chance.described(CHANCE, beside=name),
    }
    if (poses := _true_poses(eval_set)) is not None:
        revealed, _ = probe(poses, labels, eval_set.near, eval_set.units, eval_set.rng("labels"))
        scores[f"{name}_true_poses"] = revealed.described(
            "The same probe on the true poses or landmarks: what a perfect content code reveals.",
            beside=name,
        )
    return scores


def _true_poses(eval_set: EvaluationSet) -> Array | None:
    if eval_set.pool.poses is not None:
        return _one_hot(eval_set.pool.poses)
    if eval_set.landmarks is None or not np.isfinite(eval_set.landmarks).any():
        return None
    points = eval_set.landmarks.reshape(len(eval_set.pool), -1)
    return np.where(np.isfinite(points), points, np.nanmean(points, axis=0)).astype(np.float32)


def _poses(codes: dict[str, Array], eval_set: EvaluationSet) -> dict[str, Score]:
    if eval_set.pool.poses is None:
        raise Unavailable("poses (--poses)")
    names, poses = np.unique(eval_set.pool.poses, return_inverse=True)
    if not 1 < len(names) <= _MOST_POSES:
        raise Unavailable(f"between 2 and {_MOST_POSES} different poses")

    def read(features: Array) -> tuple[Score, Score]:
        return probe(
            features,
            poses,
            eval_set.near,
            eval_set.units,
            eval_set.rng("poses"),
            groups=_objects(eval_set),
        )

    scores = {}
    for code, features in codes.items():
        name = f"pose_from_{code}"
        accuracy, chance = read(features)
        scores[name] = accuracy.described(_protocol("pose", code), "lower")
        scores[f"{name}_chance"] = chance.described(CHANCE, beside=name)
    if eval_set.pool.labels is not None and not eval_set.objects:
        scores[f"{name}_true_labels"] = read(_one_hot(eval_set.pool.labels))[0].described(
            "The same probe on the true classes.", beside=name
        )
    return scores


def _landmarks(codes: dict[str, Array], eval_set: EvaluationSet) -> dict[str, Score]:
    if eval_set.landmarks is None:
        raise Unavailable("faces with landmarks: the data's own, or dlib's (--face-models)")
    found = np.flatnonzero(np.isfinite(eval_set.landmarks).all(axis=(1, 2)))
    points, units, objects = eval_set.landmarks[found], eval_set.units[found], _objects(eval_set)
    if len(found) < 2 * FOLDS:
        raise Unavailable(f"faces found in {2 * FOLDS} or more images")
    near, groups = eval_set.near[np.ix_(found, found)], None if objects is None else objects[found]
    folds = list(splits(np.zeros_like(found), near, FOLDS, eval_set.rng("landmarks"), groups))
    if any(len(train) < 3 for train, _ in folds):
        raise Unavailable("more faces that are not near-duplicates of one another")
    scores = {}
    for code, features in codes.items():
        guess, average = np.empty_like(points), np.empty_like(points)
        for train, test in (fold for fold in folds if len(fold[1])):
            # Without the ridge, a wide code overfits, and its large error passes for no leakage.
            ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 6, 9)))
            ridge.fit(features[found[train]].astype(float), points[train].reshape(len(train), -1))
            guess[test] = ridge.predict(features[found[test]]).reshape(points[test].shape)
            average[test] = points[train].mean(axis=0)
        name = f"landmarks_from_{code}"
        scores[name] = mean(landmark_error(guess, points), units).described(
            f"Cross-validated error of a ridge regression from the {code} code to the landmarks: "
            f"RMSE in pixels of a {LANDMARK_SIDE} px image.",
            "higher",
            backbone=eval_set.landmark_source,
        )
        scores[f"{name}_chance"] = mean(landmark_error(average, points), units).described(
            "Always answering with the mean landmarks.", beside=name
        )
    return scores


def _objects(eval_set: EvaluationSet) -> Array | None:
    """An object's views share their style and label codes, so they are near-duplicates there."""
    return eval_set.pool.labels if eval_set.objects else None


def _one_hot(values: Array) -> Array:
    encoder = OneHotEncoder(sparse_output=False, dtype=np.float32, max_categories=_MOST_POSES)
    return encoder.fit_transform(values[:, None])


def _protocol(target: str, code: str) -> str:
    return (
        f"Accuracy of a two-layer perceptron that reads the {target} from the {code} code, over "
        f"{FOLDS} folds that keep near-duplicates apart. A code that holds nothing scores chance."
    )
