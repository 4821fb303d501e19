import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from unbraid import Box
from unbraid.data.traits import attributes_of, joined, traits_of
from unbraid.nn.detail import Detail
from unbraid.nn.filters import local_contrast
from unbraid.nn.flows import bending, from_halfway, strain, warp
from unbraid.nn.holes import guided_where_alike, of_a_pose, unlikeness
from unbraid.pictures.canvas import Change, changed


def linear(across, side=16):
    """A flow that looks up x at (1 + across) x."""
    x = (2 * torch.arange(side) + 1) / side - 1
    return torch.stack([across * x.expand(side, side), torch.zeros(side, side)])[None]


def test_a_flow_of_one_pixel_looks_up_the_neighbour():
    row = torch.arange(8.0).expand(1, 1, 8, 8)
    flow = torch.tensor([2 / 8, 0]).view(1, 2, 1, 1)
    assert warp(row, flow)[0, 0, 0].tolist() == pytest.approx([1, 2, 3, 4, 5, 6, 7, 7])


def test_a_stretch_has_strain_but_no_bending():
    assert strain(linear(0.3)).flatten().tolist() == pytest.approx([0.09] * 225, abs=1e-5)
    assert bending(linear(0.3)) == pytest.approx(0, abs=1e-10)
    assert bending(linear(1).square()) == pytest.approx((2 / 64) ** 2 / 2)


def test_two_halves_make_the_whole_way():
    # Half way, q shows 1.1 q of the old picture and 0.9 q of the new. So p shows 1.1 / 0.9 p.
    whole = from_halfway(linear(0.1))[..., 3:-3]
    assert torch.allclose(whole, linear(1.1 / 0.9 - 1)[..., 3:-3], atol=1e-4)


def test_local_contrast_ignores_a_change_of_brightness():
    images = torch.rand(2, 3, 16, 16) / 2
    assert torch.allclose(local_contrast(images), local_contrast(images + 0.4), atol=1e-4)


def test_a_fainter_pattern_is_kept_and_an_opposite_one_is_not():
    layout = torch.ones(1, 2, 8, 8)
    assert not unlikeness(layout / 2, layout).any()
    assert unlikeness(0 * layout, layout).mean() == pytest.approx(2**0.5)
    assert unlikeness(-layout, layout, alike=1).mean() == pytest.approx(2)


def test_the_way_back_is_the_negative_and_equal_poses_move_nothing():
    detail = Detail(4, 4, 32)
    torch.nn.init.normal_(detail.flows[-1].weight, std=0.1)
    a, b = torch.randn(2, 3, 36)
    for there, back in zip(detail.halfway(a, b), detail.halfway(b, a), strict=True):
        assert there.any()
        assert torch.equal(there, -back)
    assert not detail.move(a, a).flow.any()


def test_a_yaw_moves_points_only_sideways_and_the_nearest_most():
    detail = Detail(1, 4, 32)
    detail.flows = torch.nn.Linear(66, 6 + 2 * 16**2).requires_grad_(False)
    detail.flows.weight.zero_()[4, 0] = 1
    old, new = torch.eye(33)[:1], torch.zeros(1, 33)
    rigid, rest = detail.halfway(old, new)
    assert not rest.any() and not rigid[0, 1].any()
    assert rigid[0, 0, 8, 8].item() == pytest.approx(0.1 * np.exp(-2.5 * 2 / 16**2))
    assert 0 < rigid[0, 0, 0, 0] < 0.002


def test_a_contradiction_repaints_the_whole_change_around_it_and_no_other():
    moved, wanted = torch.ones(2, 1, 2, 64, 64)
    wanted[..., 20:34, 10:30] = wanted[..., 46:60, 40:60] = 0.5
    wanted[..., 24:30, 12:18] = -1
    usual = torch.ones(1, 1, 64, 64)
    mask = of_a_pose(moved, wanted, usual)[0, 0]
    assert mask[27, 15] == mask[27, 22] == 1
    assert not mask[44:, 38:].any()
    usual[..., :44, :] = 0.3
    assert not of_a_pose(moved, wanted, usual).any()


def test_a_guide_lends_its_lightness_only_where_it_is_like_the_layout():
    layout = torch.ones(1, 2, 32, 32)
    contrast = torch.cat([2 * layout[..., :16], -layout[..., 16:]], dim=3)
    hints = guided_where_alike(layout, contrast)[0]
    assert (hints[0, 5, 3], hints[0, 5, 28]) == (2, 1)
    assert (hints[1] == 1).all()


def test_a_trait_keeps_its_place_when_others_are_added():
    detail = Detail(4, 4, 32)
    detail.learn(["cat", "dog"])
    detail.learn(["ape", "dog"])
    assert [detail.slot(name) for name in ("cat", "dog", "ape", "fox")] == [4, 5, 6, None]


@pytest.mark.parametrize(("tilt", "rows", "columns"), [(0, 0, 10), (90, 10, 0)])
def test_a_change_follows_its_box_and_leaves_the_rest(tilt, rows, columns, monkeypatch):
    monkeypatch.setattr("unbraid.pictures.canvas._PIXELS_A_STRIP", 5000)
    pixels = np.random.default_rng(0).integers(256, size=(300, 400, 3), dtype=np.uint8)
    flow = torch.tensor([0.2, 0]).view(1, 2, 1, 1)
    change = Change(flow, torch.zeros(1, 3, 4, 4), torch.zeros(1, 1, 4, 4))
    made = np.asarray(changed(Image.fromarray(pixels), Box(200, 150, 100, 100, tilt), change))
    moved = np.roll(pixels, (-rows, -columns), (0, 1))
    assert np.array_equal(made[105:195, 155:245], moved[105:195, 155:245])
    assert np.array_equal(made[:, :110], pixels[:, :110])
    assert np.array_equal(made[240:], pixels[240:])


def test_classes_are_split_only_where_they_combine_attributes():
    assert attributes_of(["Smiling,Male", "not_Smiling,not_Male"]) == [
        ["Smiling", "not_Smiling"],
        ["Male", "not_Male"],
    ]
    assert traits_of(["cat, tabby", "dog"]) == [("cat, tabby",), ("dog",)]
    assert traits_of(["a,b", "b,a"]) == [("a,b",), ("b,a",)]


@given(st.lists(st.text("ab, é", min_size=1), min_size=2, max_size=4, unique=True))
def test_joined_traits_come_apart_again(cells):
    assert traits_of([joined(cells)]) == [tuple(cells)]
