from dataclasses import replace

import numpy as np
import pytest
import torch
from metrics.stand_ins import Oracle, StandIn, chairs, image_set, noise

from unbraid.codes import Codes
from unbraid.evaluation.metrics.duplicates import near_duplicates, splits
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.probes import label_leakage, probes


class Encoder(StandIn):
    def __init__(self, encode):
        self.encode = encode


def corner(images):
    return images[:, :, :4, :4].flatten(1)


def test_an_oracle_leaks_no_more_than_the_truth():
    scores = probes(Oracle(), EvaluationSet(chairs())).scores
    assert scores["label_from_content"].value == scores["label_from_content_true_poses"].value
    assert scores["label_from_content"].value <= scores["label_from_content_chance"].value
    assert scores["pose_from_label"].value == pytest.approx(1 / 8, abs=0.02)


def test_crossed_codes_leak_both_ways():
    def crossed(images):
        codes = Oracle().encode(images)
        return Codes(codes.label, label=codes.content)

    scores = probes(Encoder(crossed), EvaluationSet(chairs())).scores
    assert scores["label_from_content"].value == scores["pose_from_label"].value == 1


def test_near_duplicates_do_not_pass_for_leakage():
    rng = np.random.default_rng(0)
    originals = rng.permutation(np.repeat(np.arange(60), 4))
    pixels = (noise(60)[originals] // 2 + rng.integers(4, size=(240, 16, 16, 3))).astype(np.uint8)
    images = image_set(pixels, originals % 2)
    scores = probes(Encoder(lambda x: Codes(corner(x), corner(x))), EvaluationSet(images)).scores
    assert scores["label_from_content"].value < 0.7
    # Split blindly, the same codes are learnt by heart.
    assert label_leakage(corner(images.images(range(240))), images.labels)[0] > 0.9


def test_neighbouring_frames_never_straddle_a_split():
    keys = noise(3 * 9).reshape(3, 9, 16, 16, 3).astype(float)
    time = np.arange(40) / 5
    whole, part = time.astype(int), (time % 1)[:, None, None, None]
    frames = np.concatenate([clip[whole] * (1 - part) + clip[whole + 1] * part for clip in keys])
    clips = image_set(frames.astype(np.uint8), np.repeat([0, 1, 2], 40))
    tested = []
    for train, test in splits(clips.labels, near_duplicates(clips), 4, np.random.default_rng(0)):
        same_clip = clips.labels[train, None] == clips.labels[test]
        assert np.abs(train[:, None] - test)[same_clip].min() > 1
        assert len(train) > 60
        tested += test.tolist()
    assert sorted(tested) == list(range(120))


def test_classes_made_of_copies_are_not_reported_as_free_of_leakage():
    images = image_set(np.repeat(noise(4), 8, axis=0), np.repeat(np.arange(4), 8))
    found = probes(Encoder(lambda x: Codes(corner(x), corner(x))), EvaluationSet(images))
    assert not found.scores
    assert "near-duplicates" in found.skipped["label_from_content"]


def test_chance_is_the_share_of_the_commonest_class():
    labels = np.repeat([0, 1], [80, 20])
    assert label_leakage(torch.zeros(100, 3), labels) == pytest.approx((0.8, 0.8))
    assert label_leakage(torch.eye(2)[labels], torch.tensor(labels)) == pytest.approx((1, 0.8))
    assert label_leakage(torch.rand(5, 3), np.arange(5)) is None


def test_landmarks_are_read_from_a_code_that_holds_them():
    images = image_set(noise(60))
    points = images.images(range(60))[:, 0, :5, :2].numpy()

    def encode(x):
        return Codes(corner(x), style=x[:, 0, :5, :2].flatten(1), label=x[:, 1].flatten(1))

    scores = probes(Encoder(encode), EvaluationSet(replace(images, landmarks=points))).scores
    chance = scores["landmarks_from_label_chance"].value
    assert chance == pytest.approx(128 / 12**0.5, rel=0.1)
    assert scores["landmarks_from_style"].value < 0.5
    assert scores["landmarks_from_label"].value == pytest.approx(chance, rel=0.1)
