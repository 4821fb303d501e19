from dataclasses import replace

import numpy as np
import pytest
from metrics.stand_ins import Constant, Copier, Oracle, chairs, image_set, noise

from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.score import Unavailable
from unbraid.evaluation.metrics.transfer import draw_cases, transfer_l1, transfer_lpips


@pytest.fixture(scope="module")
def eval_set():
    return EvaluationSet(chairs(), chairs(first=6), samples=16)


def test_an_oracle_has_no_error_while_the_floors_do(eval_set):
    scores = transfer_l1(Oracle(), eval_set).scores | transfer_lpips(Oracle(), eval_set).scores
    for name in ("transfer_l1", "transfer_lpips"):
        assert scores[name].value == pytest.approx(0, abs=1e-8)
        for floor in ("style_copy", "content_copy", "median"):
            assert scores[f"{name}_{floor}"].low > 0.01
    assert scores["transfer_ratio"].value == 0


@pytest.mark.parametrize("code", ["style", "content"])
def test_a_copier_scores_its_floor_and_a_ratio_of_one_or_more(eval_set, code):
    scores = transfer_l1(Copier(code), eval_set).scores
    assert scores["transfer_l1"].value == scores[f"transfer_l1_{code}_copy"].value
    assert scores["transfer_ratio"].value >= 1


def test_errors_worked_by_hand():
    def grey(levels, labels):
        pixels = np.uint8(levels)[:, None, None, None] * np.ones((1, 8, 8, 3), np.uint8)
        return image_set(pixels, list(labels), poses=np.array(["p", "q"] * (len(levels) // 2)))

    # Objects are 100 apart and poses 20. The training medians, 50 and 70, are midway.
    training = grey([0, 0, 50, 70, 255, 255], "ccddee")
    scores = transfer_l1(
        Constant(0.0, 8), EvaluationSet(grey([0, 20, 100, 120], "aabb"), training)
    ).scores
    assert 255 * scores["transfer_l1"].value == pytest.approx(60)
    assert 255 * scores["transfer_l1_style_copy"].value == pytest.approx(20)
    assert 255 * scores["transfer_l1_content_copy"].value == pytest.approx(100)
    assert 255 * scores["transfer_l1_median"].value == pytest.approx(50)
    assert scores["transfer_ratio"].value == pytest.approx(3)


def test_cases_follow_the_protocol_when_views_are_missing():
    images = chairs().subset(np.sort(np.random.default_rng(0).permutation(48)[:20]))
    cases, labels, poses = draw_cases(EvaluationSet(images)), images.labels, images.poses
    assert (labels[cases.style] == labels[cases.truth]).all()
    assert (poses[cases.style] != poses[cases.truth]).all()
    assert (labels[cases.content] != labels[cases.truth]).all()
    assert (poses[cases.content] == poses[cases.truth]).all()
    assert (draw_cases(EvaluationSet(images)).style == cases.style).all()
    assert (draw_cases(EvaluationSet(images, seed=1)).style != cases.style).any()


def test_without_training_images_the_median_floor_says_what_it_needs():
    found = transfer_l1(Oracle(), EvaluationSet(chairs(), samples=16))
    assert "transfer_l1_median" not in found.scores
    assert "--train-data" in found.skipped["transfer_l1_median"]


def test_poses_that_no_two_objects_share_allow_nothing():
    with pytest.raises(Unavailable, match="share a pose"):
        draw_cases(EvaluationSet(replace(chairs(), poses=np.arange(48).astype(str))))


def test_on_faces_content_is_another_persons_nearest_photo():
    places = np.float32([0.1, 0.5, 0.9, 0.12, 0.56, 0.8, np.nan])
    landmarks = places[:, None, None] * np.ones((1, 5, 2), np.float32)
    images = image_set(noise(7), list("aaabbbb"), landmarks=landmarks)
    cases = draw_cases(EvaluationSet(images, objects=True, faces=True))
    nearest = dict(zip(cases.truth, cases.content, strict=True))
    assert nearest == {0: 3, 1: 4, 2: 5, 3: 0, 4: 1, 5: 2}
    assert (images.labels[cases.style] == images.labels[cases.truth]).all()
    assert (cases.style != cases.truth).all()
