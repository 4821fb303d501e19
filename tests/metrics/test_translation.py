"""Translation metrics on pictures whose class is their colour and whose content is a pattern."""

import itertools

import numpy as np
import pytest
import torch
from metrics.stand_ins import Copier, Oracle, StandIn, chairs, image_set, noise

from unbraid.codes import Codes
from unbraid.evaluation.metrics.diversity import diversity
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.features import Features
from unbraid.evaluation.metrics.fidelity import fidelity
from unbraid.evaluation.metrics.source_leakage import source_leakage
from unbraid.evaluation.metrics.target_accuracy import target_accuracy

COLOURS = {"blue": (0, 0, 40), "green": (0, 40, 0), "red": (40, 0, 0)}


def coloured(seed, **counts):
    labels = np.repeat(list(counts), list(counts.values()))
    tints = np.uint8([COLOURS[label] for label in labels])[:, None, None]
    return image_set(noise(len(labels), seed=seed)[..., :1] // 2 + tints, labels)


class Recolourer(StandIn):
    classes = tuple(COLOURS)

    def encode(self, images):
        pattern = images.amin(dim=1, keepdim=True)
        return Codes(pattern.flatten(1), label=(images - pattern).mean(dim=(2, 3)))

    def decode(self, codes):
        return codes.content.view(-1, 1, 16, 16) + codes.label[:, :, None, None]

    def class_codes(self, name, count, seed=0):
        return Codes(torch.zeros(count, 256), label=torch.tensor([COLOURS[name]] * count) / 255)


class MeanColour(Features):
    """In place of a backbone, so that these tests take no time."""

    def __init__(self):
        self.side, self.backbone, self.device, self._known = 16, "mean colour", "cpu", {}
        self.network, self._batch_size = lambda images: images.mean(dim=(2, 3)), 16


def make_bed(images, training=None, **options):
    eval_set = EvaluationSet(images, training, **options)
    eval_set.inception = eval_set.dinov2 = MeanColour()
    return eval_set


@pytest.fixture
def eval_set():
    # The training set numbers its classes differently, and has one more.
    return make_bed(coloured(0, green=70, red=30), coloured(1, blue=20, green=50, red=50))


def test_a_perfect_translator_reaches_the_target_each_way(eval_set):
    scores = target_accuracy(Recolourer(), eval_set).scores
    for kind, label in itertools.product(("", "_real", "_named"), ("", "/red", "/green")):
        assert scores[f"target_accuracy{kind}{label}"].value == 1
    assert scores["target_accuracy/red"].n == scores["target_accuracy/green"].n


def test_a_model_that_keeps_the_source_never_reaches_the_target(eval_set):
    found = target_accuracy(Copier("content"), eval_set)
    assert found.scores["target_accuracy"].value == 0
    assert "trained on these classes" in found.skipped["target_accuracy_named"]


def test_with_two_classes_the_target_does_not_give_the_source_away(eval_set):
    perfect, leaky = (source_leakage(m, eval_set).scores for m in (Recolourer(), Copier("content")))
    assert perfect["source_leakage_chance"].value == pytest.approx(0.7)
    assert perfect["source_leakage"].value == pytest.approx(0.7, abs=0.08)
    assert leaky["source_leakage"].value == perfect["source_leakage_content_copy"].value == 1


def test_fid_and_kid_are_by_target_class(eval_set):
    good, bad, real = (
        fidelity(model, eval_set).scores
        for model in (Recolourer(), Copier("content"), Copier("style"))
    )
    for name in ("fid", "kid"):
        assert real[name].value == real[f"{name}_real"].value
        assert bad[name].low > 10 * good[name].high > 0
        each = [bad[f"{name}/{label}"].value for label in ("red", "green")]
        assert bad[name].value == pytest.approx(np.mean(each))
    assert good["kid_real"].low < 0 < good["kid_real"].high
    assert (good["fid/red"].n, good["fid_real/red"].n) == (30, 30)


def test_objects_and_unlabelled_images_are_pooled():
    found = fidelity(Oracle(), make_bed(chairs(), chairs(first=6)))
    assert set(found.scores) == {"fid", "fid_real", "kid", "kid_real"}
    assert "pool the 6 classes" in found.notes[0]
    unlabelled = fidelity(Copier("style"), make_bed(image_set(noise(20)))).scores
    assert unlabelled["fid"].n == 10
    assert "pooled" in unlabelled["fid"].protocol


def test_the_real_side_never_holds_an_evaluated_image():
    images = coloured(0, green=20, red=20)
    split = EvaluationSet(images, training=images).split
    assert len(split.known) == len(split.tested) == 20
    assert not np.isin(split.known.hashes, images.hashes[split.tested]).any()


def test_diversity_is_the_mean_pairwise_lpips():
    images = coloured(0, red=4)
    eval_set, pairs = (
        EvaluationSet(images, samples=16),
        np.array(list(itertools.combinations(range(4), 2))),
    )
    expected = eval_set.lpips(images.images(pairs[:, 0]), images.images(pairs[:, 1])).mean()
    assert diversity(Copier("style"), eval_set).scores["diversity"].value == pytest.approx(
        expected, 1e-4
    )
    named = diversity(Recolourer(), eval_set).scores["diversity_named"]
    assert named.value == pytest.approx(0, abs=1e-8)


def test_dinov2_tells_rendered_chairs_apart():
    scores = target_accuracy(Oracle(), EvaluationSet(chairs(count=2), samples=16)).scores
    assert scores["target_accuracy"].value == scores["target_accuracy_real"].value > 0.8


def test_a_large_set_is_sampled_with_several_images_of_each_class_taken():
    labels = np.repeat(np.arange(1000), 6)
    pool = EvaluationSet(image_set(noise(6000, size=8), labels)).pool
    assert len(pool) == 2048
    assert np.unique(pool.labels, return_counts=True)[1].min() >= 5
