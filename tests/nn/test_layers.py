import math

import pytest
import torch
from torch.nn import functional as F

from unbraid.nn.augment import Transform
from unbraid.nn.backbones import RESNET
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.layers import AdaIN, UpConv
from unbraid.nn.pretrained import RESNET18, load_backbone
from unbraid.nn.stylegan import StyledConv


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_folded_upsampling_equals_nearest_then_convolution():
    layer, features = UpConv(5, 7), torch.randn(2, 5, 4, 6)
    plain = F.conv2d(F.interpolate(features, scale_factor=2), layer.weight, layer.bias, padding=1)
    torch.testing.assert_close(layer(features), plain)


def test_adain_by_hand():
    layer = AdaIN(1, 1)
    layer.affine.weight.data = torch.tensor([[2.0], [10.0]])
    layer.affine.bias.data.zero_()
    # Mean 3 and deviation 2; a style of 1 then scales by 1 + 2 and shifts by 10.
    styled = layer(torch.tensor([[[[1.0, 5.0], [5.0, 1.0]]]]), torch.ones(1, 1))
    assert styled.flatten().tolist() == pytest.approx([7, 13, 13, 7], abs=1e-4)


def test_scaling_activations_equals_modulating_weights():
    layer = StyledConv(4, 6, latent_size=3, upsample=False)
    layer.convolution.bias.data.normal_()
    features, latent = torch.randn(2, 4, 5, 5), torch.randn(2, 3)
    for image, scales, made in zip(
        features, layer.modulation(latent), layer(features, latent), strict=True
    ):
        weight = layer.convolution.weight * scales[:, None, None]
        weight = weight / weight.square().sum((1, 2, 3), keepdim=True).sqrt()
        plain = F.conv2d(image, weight, layer.convolution.bias, padding=1)
        torch.testing.assert_close(made, math.sqrt(2) * F.leaky_relu(plain, 0.2))


def test_our_resnet_gives_the_features_of_timms():
    ours, images = RESNET.load(), torch.rand(2, 3, 40, 40)
    theirs = load_backbone(RESNET18).forward_features((images - ours.mean) / ours.deviation)
    torch.testing.assert_close(ours(images)[-1], theirs, atol=1e-4, rtol=1e-4)


def test_each_image_is_flipped_or_not_by_itself():
    images = torch.rand(1, 3, 8, 8).expand(32, -1, -1, -1)
    changed = Transform(flip=True)(images)
    kept, flipped = ((changed - x).abs().amax((1, 2, 3)) < 1e-5 for x in (images, images.flip(3)))
    assert (kept ^ flipped).all()
    assert 6 < flipped.sum() < 26


def test_a_crop_keeps_at_least_its_share_of_the_area():
    ramp = torch.linspace(0, 1, 64).expand(200, 3, 64, 64)
    cropped = Transform(crop=0.25)(ramp)
    sides = cropped.amax((1, 2, 3)) - cropped.amin((1, 2, 3))
    assert 0.49 < sides.min() < 0.6
    assert sides.max() > 0.95


def test_rotation_stays_within_its_angle():
    ramp = torch.linspace(0, 1, 33).expand(200, 3, 33, 33)
    middle = Transform(rotation=30)(ramp)[:, 0, 15:18, 15:18]
    angles = torch.atan2(middle[:, 2, 1] - middle[:, 0, 1], middle[:, 1, 2] - middle[:, 1, 0])
    assert 27 < angles.rad2deg().abs().max() < 30.1


@pytest.mark.parametrize("lit", [False, True])
def test_content_changes_the_last_layers_means_only_through_the_light(lit):
    torch.manual_seed(0)
    generator, seen = GeneratorSettings(widths=(8,), content_light=lit).build(16, 4, 4), []
    for weight in generator.parameters():
        weight.data.normal_(0, 0.3)
    generator.head.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    generator(torch.eye(4)[:2], torch.ones(2, 4))
    assert torch.allclose(*seen[0].mean((2, 3)), atol=1e-4) != lit
