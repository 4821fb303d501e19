"""The pieces that single methods rest on, against values worked by hand."""

import math
import shutil

import numpy as np
import pytest
import torch
from runs import train

import unbraid
from unbraid.data.dataset import DataSettings, open_dataset
from unbraid.data.framing import Framing
from unbraid.losses.bottlenecks import gaussian_divergence
from unbraid.methods.baselines.factorvae import FactorVae, FactorVaeSettings
from unbraid.methods.baselines.style_clusters import StyleClusters
from unbraid.methods.overlord.anchors import Anchors, AnchorSettings
from unbraid.methods.overlord.ridge_encoder import NearestClass, RidgeEncoder
from unbraid.methods.overlord.symmetry import mirrored
from unbraid.nn.adain import UpsamplingHead
from unbraid.nn.augment import Transform
from unbraid.nn.backbones import RESNET, Features


@pytest.fixture
def images(chairs):
    return open_dataset(chairs, Framing(size=32)).train


def test_mirroring_changes_the_sign_of_half_the_content():
    content = torch.tensor([[1.0, 2, 3, 4], [1, 2, 3, 4]])
    assert mirrored(content, torch.tensor([True, False])).tolist() == [[-1, -2, 3, 4], [1, 2, 3, 4]]


def test_a_mirrored_code_draws_the_mirror_image(trained):
    model = unbraid.load(trained("overlord"))
    codes = model.code_bank.samples[:4]
    turned = codes.replace(content=mirrored(codes.content, torch.ones(4, dtype=torch.bool)))
    torch.testing.assert_close(model.decode(turned), model.decode(codes).flip(3))


def test_the_first_anchor_tells_left_from_right(images):
    encoder = RidgeEncoder(Features(RESNET, 96), 4, 4)
    anchors = Anchors(AnchorSettings(odd=1, even=1), len(images), 4)
    anchors.find(encoder, images, np.arange(len(images)))
    by_pose = anchors.codes[:, 0].view(8, 6)  # 0, 60... 300 degrees.
    assert (by_pose[:, 1] * by_pose[:, 5] < 0).all()
    assert by_pose.std() == pytest.approx(4, rel=0.1)
    assert not anchors.codes[:, 1:3].any()


def test_a_blend_of_few_classes_becomes_the_main_one():
    codes, nearest = torch.tensor([[2.0, 0, 1], [0, 2, 1]]), NearestClass(3)
    blend = torch.tensor([[0.8, 0.2]]) @ codes
    assert torch.equal(nearest(blend), blend)
    nearest.fit(codes)
    torch.testing.assert_close(nearest(blend), codes[:1], atol=1e-3, rtol=0)
    nearest.fit(torch.randn(40, 3))
    assert torch.equal(nearest(blend), blend)


def test_a_shift_is_by_whole_pixels():
    spot = torch.zeros(16, 3, 16, 16)
    spot[:, :, 8, 8] = 1
    moved = Transform(shift=0.125)(spot)
    torch.testing.assert_close(moved.amax((1, 2, 3)), torch.ones(16))
    torch.testing.assert_close(moved[..., 6:11, 6:11].sum((1, 2, 3)), torch.full((16,), 3.0))
    assert not torch.equal(moved, spot)


def test_the_head_is_a_transposed_convolution():
    head, features = UpsamplingHead(5), torch.randn(2, 5, 3, 3)
    torch.testing.assert_close(head(features), torch.nn.ConvTranspose2d.forward(head, features))


def test_divergence_from_the_prior():
    mean, log_variance = torch.tensor([[2.0, 0]]), torch.tensor([[0.0, 1]])
    assert gaussian_divergence(mean, log_variance) == pytest.approx(2 + (math.e - 2) / 2)


class Squares(torch.nn.Module):
    """Dimension 2 moves a square, and dimension 0 only shades it."""

    def forward(self, latent, _):
        across = torch.sigmoid(4 - (torch.arange(32) - 16 - 40 * latent[:, 2:]).abs())
        return (1 + latent[:, :1, None, None]) * across[:, None, None].expand(-1, 3, 32, -1)


def test_factorvae_takes_what_moves_edges_for_content(images):
    torch.manual_seed(0)
    method = FactorVae(FactorVaeSettings(latent_size=3, content_ranks=(0,)), 32)
    method.generator = Squares()
    method.prepare(images)
    method.stages({}, warm=False)[1].precompute(np.arange(len(images)))
    photos = images.images(range(4))
    codes, latent = method.encode(photos), method.encoder(photos)["mean"]
    assert torch.equal(codes.content, latent[:, 2:])
    assert torch.equal(method.decode(codes), method.generator(latent, None))


def test_a_setting_splits_a_trained_factorvae_anew(trained, chairs, tmp_path):
    settings = {"content_ranks": [0, 3], "joint.rate": 0}
    old = unbraid.load(trained("factorvae"), "cpu")
    new = train(chairs, tmp_path, "factorvae", from_model=old.folder, steps=2, set=settings)
    assert new.encode(chairs).content.shape == (48, 2)
    torch.testing.assert_close(*(model.decode(model.encode(chairs)) for model in (old, new)))


def test_style_clusters_part_two_chairs_that_share_a_class(chairs, tmp_path):
    for number in range(4):
        shutil.copytree(chairs / f"chair_00{number}", tmp_path / str(number // 2) / str(number))
    data = open_dataset(tmp_path, Framing(size=32), DataSettings(labels="folders:1")).train
    clusters = StyleClusters(data, each=2, size=3, backbone=RESNET, view_size=32)
    clusters.find(lambda photos: (1 - photos).amax((2, 3)), np.arange(24))
    by_chair = clusters.assigned.view(4, 6)
    assert (by_chair == by_chair[:, :1]).all()
    assert [set(pair.tolist()) for pair in by_chair[:, 0].view(2, 2)] == [{0, 1}, {2, 3}]


def test_clustered_lord_has_styles_to_sample_and_can_be_extended(chairs, tmp_path):
    train(chairs, tmp_path, set={"style_clusters": 2})
    model = unbraid.train(chairs, tmp_path, steps=20, extend=True, device="cpu")
    assert len(model.class_codes("chair_000", 3).style.unique(dim=0)) == 3


@pytest.mark.parametrize("method", ["fader", "stargan2"])
def test_too_many_classes_are_refused(method, chairs, tmp_path):
    with pytest.raises(unbraid.UnbraidError, match="has room for 2; the data has 8"):
        train(chairs, tmp_path / "run", method, set={"most_classes": 2})
    assert not (tmp_path / "run").exists()
