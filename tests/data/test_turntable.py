"""The angle in the poses' names."""

import numpy as np
import pytest
import torch
from runs import train

import unbraid
from unbraid.apps.views import view_contents
from unbraid.data.imageset import ImageSet
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.data.turntable import one_turn


def turn(poses, labels=None):
    rows = np.arange(len(poses))
    data = ImageSet(None, rows, poses, rows, labels=labels, poses=np.array(poses))
    return one_turn(data).tolist()


@pytest.mark.parametrize("name", ["{}", "az{:03d}", "el15_az{}", "view-{}", "{}.0,15.0"])
def test_angles_are_in_the_order_of_numbers(name):
    assert turn([name.format(angle) for angle in (120, 0, 60, 300, 240, 180)]) == [1, 2, 0, 5, 4, 3]


def test_rendered_views_need_no_poses():
    names = [f"box 1/az{angle:03d}_el20.png" for angle in range(300, -1, -60)]
    rows = np.arange(6)
    assert one_turn(ImageSet(None, rows, names, rows)).tolist() == [5, 4, 3, 2, 1, 0]


def test_angles_can_be_negative():
    assert turn(["30", "-30", "0", "-60", "60", "-90"]) == [5, 3, 1, 2, 0, 4]


def test_one_object_goes_round_at_one_height():
    poses = [f"el{height}_az{angle}" for angle in range(6) for height in (0, 10, 20)]
    labels = np.repeat([0, 1], [3, 18])
    assert turn(poses[:3] + poses, labels) == [4, 7, 10, 13, 16, 19]


@pytest.mark.parametrize("poses", [["left", "right"], ["0", "90"], [*"012345", "top"]])
def test_other_names_give_no_turn(poses):
    assert turn(poses) == []


def test_views_follow_the_turn_and_fill_in_between_its_steps(tmp_path):
    write_chairs(tmp_path / "chairs", 3, size=16, azimuths=6, elevations=[15])
    train(tmp_path / "chairs", tmp_path / "run", size=16).save(tmp_path / "copy")
    model = unbraid.load(tmp_path / "copy", "cpu")
    codes = model.encode(tmp_path / "chairs" / "chair_000").content
    torch.testing.assert_close(view_contents(model, 3), codes[::2])
    torch.testing.assert_close(view_contents(model, 12)[11], (codes[5] + codes[0]) / 2)
