"""LPIPS, FID and KID against their reference libraries, given the same weights."""

import lpips
import numpy as np
import pytest
import torch
import torchvision
from metrics.stand_ins import chairs
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.kid import poly_mmd
from torchvision.transforms import v2

from unbraid.evaluation.metrics.features import Features
from unbraid.evaluation.metrics.fidelity import fid, kid
from unbraid.evaluation.metrics.lpips import Lpips
from unbraid.nn.pretrained import INCEPTION, load_weights, vgg16_layers


@pytest.mark.parametrize("size", [32, 64])
def test_lpips_agrees_with_the_lpips_package(monkeypatch, size):
    trunk = torch.nn.Module()
    trunk.features = vgg16_layers(31)
    monkeypatch.setattr(torchvision.models, "vgg16", lambda **_: trunk)
    reference = lpips.LPIPS(net="vgg", verbose=False)
    first = torch.nn.functional.interpolate(chairs().images([0, 9, 20, 30]), size=size)
    second = torch.cat([first[[1, 2, 2]], torch.rand(1, 3, size, size)])
    expected = reference(first, second, normalize=True).detach().flatten().numpy()
    assert expected.max() > 0.3
    assert Lpips()(first, second) == pytest.approx(expected, abs=1e-5)


class TorchvisionInception(torch.nn.Module):
    num_features = 2048

    def __init__(self):
        super().__init__()
        self.network = torchvision.models.inception_v3(aux_logits=False, init_weights=False)
        self.network.fc = torch.nn.Identity()
        load_weights(self.network, INCEPTION)
        normalise = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        self.prepare = v2.Compose([v2.Resize(299), normalise])

    def forward(self, images):
        return self.network(self.prepare(images))


def test_fid_of_images_agrees_with_torchmetrics_on_torchvisions_inception():
    first, second = chairs().images(range(0, 24, 4)), chairs().images(range(25, 48, 4))
    reference = FrechetInceptionDistance(TorchvisionInception().eval(), normalize=True)
    reference.update(first, real=True)
    reference.update(second, real=False)
    features = Features(INCEPTION, 32)
    assert fid(features([first]), features([second])) == pytest.approx(
        float(reference.compute()), abs=1e-3
    )


class Unchanged(torch.nn.Identity):
    num_features = 16


def test_fid_and_kid_agree_with_torchmetrics_with_more_samples_than_features():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(80, 16)), rng.normal(size=(80, 16)) @ rng.random((16, 16))
    reference = FrechetInceptionDistance(Unchanged())
    reference.update(torch.tensor(first), real=True)
    reference.update(torch.tensor(second), real=False)
    assert fid(first, second) == pytest.approx(float(reference.compute()), abs=1e-6)
    assert kid(first, second) == pytest.approx(float(poly_mmd(*map(torch.tensor, (first, second)))))


def test_fid_of_two_gaussians_on_a_line():
    # Means 0 and 3, variances 2 and 8: 9 + 2 + 8 - 2 * 4.
    assert fid(np.array([[-1.0], [1]]), np.array([[1.0], [5]])) == pytest.approx(11)
