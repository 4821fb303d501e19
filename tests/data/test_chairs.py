import numpy as np

from unbraid.data.dataset import open_dataset
from unbraid.data.framing import Framing
from unbraid.data.synthetic.chairs import render_chairs, write_chairs


def test_chairs_differ_in_shape_and_fit_the_frame_on_white():
    images = render_chairs(range(20), [40] * 20, [30] * 20, 32)
    outlines = (images < 200).any(axis=3)
    assert len({outline.tobytes() for outline in outlines}) == 20
    assert (images[:, [0, -1]][:, :, [0, -1]] == 255).all()
    assert outlines.any(axis=2).sum(axis=1).min() >= 26


def test_opposite_turns_give_mirrored_outlines():
    left, right = (render_chairs([3, 3], [50, -50], [15, 15], 64) < 255).any(axis=3)
    assert (left != right[:, ::-1]).mean() < 0.01 < (left != right).mean()


def test_written_chairs_come_back_with_identity_and_pose(tmp_path):
    write_chairs(tmp_path, 2, size=16, azimuths=4, elevations=(15,), first=7)
    images = open_dataset(tmp_path, Framing(size=16)).train
    assert images.classes == ("chair_007", "chair_008")
    assert images.poses.tolist() == [f"az{turn:03d}_el15" for turn in (0, 90, 180, 270)] * 2
    np.testing.assert_array_equal(images.pixels([5]), render_chairs([8], [90], [15], 16))


def test_hard_chairs_keep_their_shapes_in_scenes_that_count_as_pose(tmp_path):
    write_chairs(tmp_path, 6, size=32, azimuths=4, elevations=(15,), hard=True)
    images = open_dataset(tmp_path, Framing(size=32)).train
    scenes = np.array([pose.rpartition("_")[2] for pose in images.poses])
    corners = images.images(range(24))[:, :, :2, :4].mean((2, 3)).numpy()
    apart = np.linalg.norm(corners[:, None] - corners, axis=2)
    same = scenes[:, None] == scenes
    assert 0 < apart[same].mean() < 0.25 * apart[~same].mean()
    assert len(set(scenes[images.labels == 0])) > 1
    assert len(images.classes) == 6
