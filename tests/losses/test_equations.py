"""The papers' equations, against values worked by hand."""

import math

import pytest
import torch
from pytest import approx

from unbraid.losses.adversarial import discriminator_loss, generator_loss, r1_penalty
from unbraid.losses.bottlenecks import Capacity, noisy, squared_norm
from unbraid.losses.instance import InstanceDiscrimination
from unbraid.losses.priors import negative_log_likelihood, project
from unbraid.losses.reconstruction import (
    ReconstructionLoss,
    ReconstructionSettings,
    VGGFeatures,
    edge_distance,
    feature_distance,
)


def test_instance_norm_works_across_each_codes_own_dimensions():
    codes = torch.tensor([[1.0, 3.0], [10.0, -30.0]])
    assert project(codes, "instance_norm").flatten().tolist() == approx([-1, 1, 1, -1])


def test_l2_puts_codes_on_a_sphere():
    codes = torch.tensor([[3.0, 0.0, 0.0, 4.0]])
    assert project(codes, "l2").flatten().tolist() == approx([1.2, 0, 0, 1.6])


def test_eq_4_is_the_negative_log_density():
    # 0.9189 + (0 + 4 / 2) / 2
    assert negative_log_likelihood(torch.tensor([[0.0, 2.0]])).item() == approx(1.9189, abs=1e-4)


@pytest.mark.parametrize(("progress", "loss"), [(0.1, 15), (0.4, 3), (0.6, 9), (1.0, 9)])
def test_eq_6_follows_its_ramp(progress, loss):
    # The mean square is 5, and the capacity 0, 4, 8 and 8.
    capacity = Capacity(weight=3, maximum=8, start=0.2, length=0.4)
    assert capacity.loss(torch.tensor([[1.0, 3.0]]), torch.tensor(progress)).item() == approx(loss)


def test_content_bottleneck():
    torch.manual_seed(0)
    assert squared_norm(torch.tensor([[3.0, 4.0], [0.0, 1.0]])).item() == 13
    assert noisy(torch.ones(100, 100), 0.5).std().item() == approx(0.5, abs=0.01)


def test_adversarial_losses():
    real, fake = torch.tensor([math.log(3)]), torch.tensor([-math.log(4)])  # D = 3/4 and 1/5
    assert discriminator_loss(real, fake).item() == approx(-math.log(3 / 4) - math.log(4 / 5))
    assert generator_loss(fake).item() == approx(math.log(5))


def test_r1_is_the_squared_gradient_and_trains_the_discriminator():
    weight = torch.tensor([3.0, 4.0], requires_grad=True)
    inputs = torch.ones(7, 2, requires_grad=True)
    penalty = r1_penalty(inputs @ weight, [inputs])
    penalty.backward()
    assert penalty.item() == approx(25)
    assert weight.grad.tolist() == approx([6, 8])


def test_feature_distance_sums_each_levels_mean():
    made = [torch.tensor([1.0, -3.0]), torch.tensor([10.0])]
    assert feature_distance(made, [torch.zeros(2), torch.tensor([4.0])]).item() == 8


def test_edges_of_a_ramp():
    # Steps across are 1, 2 and 4 at the three scales; steps down are 0.
    assert edge_distance(torch.arange(8.0).expand(1, 1, 8, 8)).item() == approx(7 / 6)


@pytest.mark.parametrize(
    ("output", "target", "loss"), [(1.3, 1.0, 0), (-0.2, 0.0, 0), (1.3, 0.9, 0.4), (0.7, 1.0, 0.3)]
)
def test_overshoot_is_free_only_where_clamping_repairs_it(output, target, loss):
    images = (torch.full((1, 3, 8, 8), value) for value in (output, target))
    assert ReconstructionLoss(ReconstructionSettings())(*images)["pixels"].item() == approx(loss)


def test_vgg_is_tapped_after_lords_relus_and_the_last_pool():
    features = VGGFeatures(5)
    taps = features(torch.rand(1, 3, 64, 64))
    assert [tap.shape[1:3] for tap in taps] == [(64, 64), (128, 32), (256, 16), (512, 8), (512, 2)]
    assert all(tap.min() == 0 for tap in taps)
    convolutions = [isinstance(layer, torch.nn.Conv2d) for layer in features.layers]
    assert [sum(convolutions[:tap]) for tap in features.taps] == [2, 4, 6, 10, 13]
    assert not any(parameter.requires_grad for parameter in features.parameters())


def test_instance_discrimination_learns_to_tell_images_apart():
    torch.manual_seed(0)
    images = torch.rand(8, 3, 1, 1).round().add(torch.rand(8, 3, 1, 1)).div(2).repeat(1, 1, 16, 16)
    task = InstanceDiscrimination(8, width=8)
    optimiser, losses = torch.optim.Adam(task.parameters(), 3e-3), []
    for _ in range(40):
        loss = task.pretraining_loss(images, torch.arange(8))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert sum(losses[-5:]) / 5 < losses[0] - 2
    assert task(images, images).item() == approx(0, abs=1e-6)
    assert task(images, images.roll(1, 0)).item() > 0.1
