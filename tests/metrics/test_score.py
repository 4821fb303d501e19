import numpy as np
import pytest

from unbraid.evaluation.metrics.sampling import partners
from unbraid.evaluation.metrics.score import Score, mean, share


def test_a_score_is_read_by_attribute_or_by_key():
    score = Score(0.5, 0.4, 0.6, 10)
    assert (score["value"], score["low"], score["high"], score["n"]) == (0.5, 0.4, 0.6, 10)
    with pytest.raises(KeyError):
        score["described"]


def test_independent_samples_get_students_interval():
    # Deviation 1.5811, so 13 +/- 2.776 * 1.5811 / sqrt(5).
    score = mean(np.array([11.0, 12, 13, 14, 15]), np.arange(5))
    assert (score.value, score.low, score.high) == pytest.approx((13, 11.04, 14.96), abs=0.15)


def test_intervals_cover_the_truth_when_pairs_share_a_few_objects():
    rng, covered, naive = np.random.default_rng(0), [], []
    for _ in range(150):
        effect, first = rng.normal(size=10), rng.integers(10, size=200)
        second = (first + rng.integers(1, 10, size=200)) % 10
        values = 10 + effect[first] + effect[second] + rng.normal(size=200) / 2
        for found, units in ((covered, (first, second)), (naive, (np.arange(200),))):
            score = mean(values, *units)
            found.append(score.low <= 10 <= score.high)
    assert np.mean(covered) >= 0.9
    assert np.mean(naive) < 0.5


def test_one_object_or_one_pair_of_them_gives_no_interval():
    values = np.array([1.0, 2, 3])
    assert mean(values, np.zeros(3)).low is None
    assert mean(values, np.array([0, 1, 0]), np.array([1, 0, 1])).high is None


def test_all_hits_is_not_certainty():
    score = share(np.ones(10), np.arange(10))
    assert (score.low, score.value, score.high) == pytest.approx((10 / 13.8415, 1, 1), abs=1e-4)


def test_partners_are_any_of_another_kind():
    kinds = np.array([2, 0, 1, 0, 2, 1])
    assert set(partners(np.full(200, 2), kinds, np.random.default_rng(0))) == {0, 1, 3, 4}
