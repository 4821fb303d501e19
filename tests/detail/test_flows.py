import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from unbraid import Box
from unbraid.data.traits import attributes_of, joined, traits_of
from unbraid.nn.detail import Detail, unlikeness
from unbraid.nn.filters import local_contrast
from unbraid.nn.flows import bending, from_halfway, strain, warp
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
    layout, still = torch.ones(1, 2, 8, 8), torch.zeros(1, 2, 1, 1)
    assert not unlikeness(layout / 2, layout, still).any()
    assert unlikeness(0 * layout, layout, still).mean() == pytest.approx(2**0.5)
    assert unlikeness(-layout, layout, still, alike=1).mean() == pytest.approx(2)


def test_the_way_back_is_the_negative_and_equal_poses_move_nothing():
    detail = Detail(4, 4, 32)
    torch.nn.init.normal_(detail.flows[-1].weight, std=0.1)
    a, b = torch.randn(2, 3, 36)
    for there, back in zip(detail.halfway(a, b), detail.halfway(b, a), strict=True):
        assert there.any()
        assert torch.equal(there, -back)
    assert not detail.move(a, a).flow.any()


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
