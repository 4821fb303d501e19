import io
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.io import savemat

from unbraid.data.decode import Unreadable
from unbraid.shape.drawing import draw
from unbraid.shape.voxels import name_objects, parse_binvox, read_voxels


def binvox(grid, newline="\n"):
    runs = b""
    for value, same in itertools.groupby(grid.transpose(0, 2, 1).ravel()):
        whole, rest = divmod(len(list(same)), 255)
        runs += bytes([int(value), 255] * whole + [int(value), rest])
    sides = "dim {0} {2} {1}".format(*grid.shape)
    return (
        newline.join(["#binvox 1", sides, "translate 0 0 0", "scale 1", "data", ""]).encode() + runs
    )


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def hook():
    """Like no mirror image or rotation of itself."""
    grid = np.zeros((30, 30, 30), bool)
    grid[:4, :4] = grid[:20, :4, :4] = grid[:4, :10, -4:] = True
    return grid


@given(
    arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=9)), st.sampled_from(["\n", "\r\n"])
)
def test_binvox_round_trip(grid, newline):
    np.testing.assert_array_equal(parse_binvox(binvox(grid, newline)), grid)


@given(
    st.sampled_from([b"", b"#binvox 1\n", b"#binvox 1\ndim 2 2 2\ndata\n"]), st.binary(max_size=9)
)
def test_any_bytes_give_a_grid_or_a_reason(start, rest):
    for name in ("a.binvox", "a.mat", "a.npy"):
        try:
            assert read_voxels(name, start + rest).shape == (32, 32, 32)
        except Unreadable as fault:
            assert str(fault)


def test_every_format_gives_the_same_object(hook):
    y_up = hook.transpose(1, 2, 0)
    wanted = np.pad(hook[:20, :10], ((6, 6), (11, 11), (1, 1)))
    doubled = np.kron(hook, np.ones((2, 2, 2), np.float32))[None]
    for name, content, up in [
        ("a.mat", saved(lambda f: savemat(f, {"instance": hook.astype("i1"), "id": 3})), "auto"),
        ("a.NPY", saved(lambda f: np.save(f, doubled)), "auto"),
        ("a.npy", saved(lambda f: np.save(f, y_up)), "y"),
        ("a.binvox", binvox(y_up), "auto"),
    ]:
        np.testing.assert_array_equal(read_voxels(name, content, up), wanted, name)


def test_an_object_has_one_file_and_the_name_of_its_id():
    kept = {
        "03001627/1a6f/models/model_normalized.solid.binvox": "1a6f",
        "03001627/9c2e/models/model_normalized.surface.binvox": "9c2e",
        "03001627/77d0/model.binvox": "77d0",
        "chair_000000001_1.mat": "chair_000000001_1",
        "a/stool.v2.binvox": "stool.v2",
        "b/stool.v2.binvox": "stool.v2",
        "model.npy": "model",
    }
    copies = ["03001627/1a6f/models/model_normalized.surface.binvox", "chair_000000001_7.mat"]
    assert name_objects([*copies, "a/stool.v2.npy", *kept]) == kept


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.binvox", b"#binvox 1\ndim 9999 9999 9999\ndata\n", "at most 512"),
        ("a.binvox", b"#binvox 1\ndim 2 2 2\ndata\n\x01\x07", "incomplete"),
        ("a.npy", saved(lambda f: np.save(f, np.ones((4, 4)))), "not three sides"),
        ("a.npy", saved(lambda f: np.save(f, np.zeros((4, 4, 4)))), "no voxel"),
        ("a.mat", saved(lambda f: savemat(f, dict.fromkeys("ab", np.ones((2, 2, 2))))), "holds 2"),
    ],
    ids=range(5),
)
def test_faults_are_named(name, content, reason):
    with pytest.raises(Unreadable, match=reason):
        read_voxels(name, content)


def test_a_voxel_is_drawn_where_the_camera_sees_it():
    grid = np.zeros((32, 32, 32), bool)
    grid[14:18, 26:30, 26:30] = True  # High, and to the right from the front.
    front, side, back = (
        np.argwhere(image.numpy()[2] < 0.9).mean(0) for image in draw(grid, [0, 90, 180], 0, 46)
    )
    np.testing.assert_allclose(
        [front, side, back], [[10.5, 34.5], [10.5, 22.5], [10.5, 10.5]], atol=1
    )
