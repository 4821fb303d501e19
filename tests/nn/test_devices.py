"""Operations that some processor gets wrong, or lacks, are kept out of training."""

import pytest
import torch
from runs import train
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from unbraid.nn.augment import Transform, sample
from unbraid.nn.layers import BatchNorm, convolve

aten = torch.ops.aten


class Calls(TorchDispatchMode):
    """Hands the arguments of each call of `operation` to `look`, and lists what that returns."""

    def __init__(self, operation, look):
        super().__init__()
        self.operation, self.look, self.seen = operation, look, []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket is self.operation:
            self.seen.append(self.look(*args))
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("shape", [(1, 1), (4, 1), (1, 4), (2, 2)], ids=str)
def test_a_stride_over_one_pixel_has_sound_gradients_in_bf16(shape):
    torch.manual_seed(0)
    features, weight = torch.randn(16, 96, *shape), torch.randn(96, 96, 3, 3, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        ours = convolve(features, weight, None, stride=2, padding=1).float()
    exact = F.conv2d(features, weight, stride=2, padding=1)
    made, wanted = (torch.autograd.grad(x.square().sum(), weight)[0] for x in (ours, exact))
    assert (made - wanted).norm() < 0.02 * wanted.norm()


@pytest.mark.parametrize(
    ("method", "settings"),
    [("kin", {}), ("overlord", {}), ("funit", {}), ("dismo", {"instance.weight": 1e-3})],
)
def test_no_stride_passes_over_one_pixel_at_the_least_size(method, settings, chairs, tmp_path):
    def strides_over_one_pixel(gradient, features, weight, bias_sizes, strides, *rest):
        sides = zip(features.shape[2:], strides, strict=True)
        return any(side == 1 < stride for side, stride in sides)

    settings = settings | {"runtime.precision": "bf16"}
    with Calls(aten.convolution_backward, strides_over_one_pixel) as calls:
        train(chairs, tmp_path, method, preset="small", size=8, steps=4, set=settings)
    assert set(calls.seen) == {False}


@pytest.mark.parametrize("change", [{"shift": 0.2}, {"flip": True}, {"crop": 0.5, "rotation": 40}])
def test_a_change_is_the_same_with_gradients_and_needs_none_of_grid_sample(change):
    torch.manual_seed(0)
    images = torch.rand(8, 3, 13, 13)
    move = Transform(**change).draw(images)
    plain = move(images)
    with Calls(aten.grid_sampler_2d, lambda *_: True) as calls:
        torch.testing.assert_close(move(images.requires_grad_()), plain)
    assert calls.seen == []


def test_sampling_has_the_gradient_of_grid_sample():
    torch.manual_seed(0)
    images, grid = torch.rand(2, 3, 5, 7, requires_grad=True), 2 * torch.randn(2, 6, 4, 2)
    theirs = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    ours = sample(images, grid)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.sin().sum(), images) for x in (ours, theirs))
    )


def test_batch_normalisation_sees_only_contiguous_maps_as_on_mps(chairs, tmp_path, monkeypatch):
    def contiguous(*args):
        return all(x.is_contiguous() for x in args if isinstance(x, torch.Tensor))

    monkeypatch.setattr(BatchNorm, "plain_on", "cpu")
    forward = Calls(aten.native_batch_norm, contiguous)
    with forward, Calls(aten.native_batch_norm_backward, contiguous) as backward:
        train(chairs, tmp_path, "dismo", steps=3)
    assert set(forward.seen) == set(backward.seen) == {True}
