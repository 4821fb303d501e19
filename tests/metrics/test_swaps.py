import numpy as np
import pytest
import torch
from metrics.stand_ins import Constant, Copier, Oracle, chairs, image_set, noise

from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.mirror import mirror
from unbraid.evaluation.metrics.reconstruction import reconstruction_l1
from unbraid.evaluation.metrics.swaps import swap_scores


def test_an_oracle_is_consistent_and_uses_both_codes():
    found = swap_scores(Oracle(), EvaluationSet(chairs()))
    assert found.notes == []
    assert found.scores["swap_consistency_rest"].value == 1
    assert found.scores["swap_consistency_content"].value > 0.85  # Pairs in one pose are ties.
    shares = [found.scores[f"control_{code}"].value for code in ("content", "label")]
    assert min(shares) > 0.2
    assert sum(shares) == pytest.approx(1)


def test_constant_codes_are_collapsed_and_score_chance():
    found = swap_scores(Constant(), EvaluationSet(chairs()))
    assert [note.split(":")[0] for note in found.notes] == [
        "The content code has collapsed",
        "The style code has collapsed",
    ]
    assert found.scores["swap_consistency"].value == 0.5


def test_a_code_that_varies_but_is_not_read_is_ignored():
    found = swap_scores(Copier("style"), EvaluationSet(chairs()))
    assert [note.split(":")[0] for note in found.notes] == ["The content code is ignored"]
    assert found.scores["control_content"].value == 0
    assert found.scores["swap_consistency_content"].value == 0


def test_mirroring_tells_content_in_use_from_content_ignored():
    eval_set = EvaluationSet(image_set(noise(12)))
    used, ignored = (mirror(Copier(code), eval_set).scores for code in ("content", "style"))
    assert (used["mirror"].value, used["mirror_l1"].value) == (1, 0)
    assert ignored["mirror"].value == 0
    assert ignored["mirror_l1"].value == pytest.approx(ignored["mirror_l1_ignored"].value)


def test_reconstruction_error_and_its_worst_case():
    pixels = np.uint8([0, 51, 204])[:, None, None, None] * np.ones((1, 8, 8, 3), np.uint8)
    found = reconstruction_l1(Constant(0.0, 8), EvaluationSet(image_set(pixels)))
    assert found.scores["reconstruction_l1"].value == pytest.approx(1 / 3)
    assert found.scores["reconstruction_l1_median"].value == pytest.approx(0.8 / 3)
    assert found.galleries[0].captions[0] == "2.png: L1 0.800"
    assert torch.allclose(found.galleries[0].images[0, 0], torch.tensor(0.8))
