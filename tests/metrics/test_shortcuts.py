"""What makes evaluation quick, and what a host program has set, must not change a score."""

import numpy as np
import pytest
import torch
from metrics.stand_ins import Copier, Oracle, chairs, image_set, noise
from torch.nn import functional as F

import unbraid
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.features import Features
from unbraid.evaluation.metrics.lpips import imagenet_input
from unbraid.evaluation.metrics.sampling import median_image
from unbraid.evaluation.metrics.transfer import transfer_l1
from unbraid.evaluation.verdict import is_worse, judge
from unbraid.nn.pretrained import DINOV2, load_backbone


@pytest.mark.parametrize("count", [1, 2, 7, 254, 255])
def test_the_median_image_is_numpys(count):
    pixels = noise(count, size=8)
    pixels[:, 0, 0], pixels[:, 0, 1] = 0, 255
    median = median_image(image_set(pixels), np.arange(count)).permute(1, 2, 0)
    assert np.allclose(255 * median, np.median(pixels, axis=0), atol=1e-4)


def test_features_are_timms_and_a_picture_is_measured_once():
    features, images = Features(DINOV2, 32), chairs().images([0, 9, 0, 20])
    plain = load_backbone(DINOV2, img_size=112)
    expected = plain(imagenet_input(F.interpolate(images, 112, mode="bilinear"))).numpy()
    measured = []
    features.network.register_forward_hook(lambda _, given, __: measured.append(len(given[0])))
    assert np.allclose(features([images[:3]]), expected[:3], atol=1e-3)
    assert np.allclose(features(images.split(1)), expected, atol=1e-3)
    assert measured == [2, 1]


def test_a_second_model_scores_as_it_would_alone():
    shared, own = (EvaluationSet(chairs(), chairs(first=6), samples=16) for _ in range(2))
    transfer_l1(Oracle(), shared)
    assert transfer_l1(Copier("style"), shared).scores == transfer_l1(Copier("style"), own).scores


@pytest.mark.parametrize(
    "measure",
    [
        lambda model, _: unbraid.evaluate(model, metrics="reconstruction_l1", samples=16),
        lambda model, images: judge(model, None, images),
        lambda model, images: is_worse(model, model, None, images),
    ],
)
def test_scores_are_measured_without_tf32_or_autocast(measure, trained, request):
    operations = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    request.addfinalizer(lambda: setattr(operations[1], "fp32_precision", "none"))
    operations[1].fp32_precision = "tf32"  # Convolutions have it from the start.

    def state():
        return (*(one.fp32_precision for one in operations), torch.is_autocast_enabled("cpu"))

    model, states = unbraid.load(trained("lord")), set()
    model.translator.networks.generator.register_forward_hook(lambda *_: states.add(state()))
    with torch.autocast("cpu"):
        measure(model, model.dataset().train)
        assert state() == ("tf32", "tf32", True)
    assert states == {("ieee", "ieee", False)}
