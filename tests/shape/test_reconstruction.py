import json

import numpy as np
import pytest
import torch
from runs import logged, snapshot, train

import unbraid
from unbraid.shape.pix2vox import fused, iou
from unbraid.shape.rendering import read_shapes, unpacked

SMALL = {"width": 4, "views": 2, "voxels.batch_size": 4, "voxels.rate": 5e-3}


@pytest.fixture(scope="module")
def renders(tmp_path_factory):
    """Tall, flat and long boxes, one with a rotated copy, and a damaged file."""
    root, random = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    (root / "voxels").mkdir()
    for number in range(36):
        sides = np.roll([30, *random.integers(8, 12, 2)], number)
        np.save(root / "voxels" / f"box {number}.npy", np.ones(sides))
    (root / "voxels" / "damaged.binvox").write_text("words")
    assert unbraid.shape.render(root / "voxels", root / "renders", views=3, size=16) == 36
    return root / "renders"


@pytest.fixture(scope="module")
def run(renders):
    options = {"steps": 120, "size": 16, "holdout": 0.2, "set": SMALL, "device": "cpu"}
    return unbraid.shape.train(renders, renders.parent / "run", **options).parent


def test_iou_and_fusion_by_hand():
    assert iou(torch.tensor([[1, 1, 0, 0]]).bool(), torch.tensor([[0, 1, 1, 0]]).bool()) == 1 / 3
    assert fused(torch.tensor([[4.0], [8.0]]), torch.tensor([[3.0], [1.0]]).log()) == pytest.approx(
        5
    )


def test_rotated_copies_are_one_object(tmp_path, command):
    from scipy.io import savemat

    for turn in (1, 2, 12):
        savemat(tmp_path / f"chair_000000001_{turn}.mat", {"instance": np.ones((3, 4, 5))})
    ended = command("shape", "render", tmp_path, "--out", tmp_path / "renders", "--views", 2)
    assert list(read_shapes(tmp_path / "renders")) == ["chair_000000001_1"]
    assert "2 files that are rotated copies" in ended.stderr
    assert "not empty" in command("shape", "render", tmp_path, "--out", tmp_path / "renders").stderr


def test_views_of_unseen_objects_beat_the_mean_shape(run, renders, command, tmp_path):
    train(renders, tmp_path, size=16, holdout=0.2)
    words = ["shape", "evaluate", run, "--model", tmp_path, "--views", 2, "--json"]
    scores = {name: score["value"] for name, score in json.loads(command(*words).stdout).items()}
    assert scores["true_views"] > scores["mean_shape"] + 0.1
    difference = scores["generated_views"] - scores["single_view"]
    assert scores["generated_less_single"] == pytest.approx(difference)


def test_the_network_can_learn_from_a_models_views_and_resumes_only_with_it(renders, tmp_path):
    first, other = (train(renders, tmp_path / str(seed), size=32, seed=seed) for seed in (0, 1))
    options = {"steps": 4, "size": 16, "set": SMALL, "device": "cpu"}
    unbraid.shape.train(renders, tmp_path / "run", model=first, **options)
    assert logged(tmp_path / "run")[-1]["losses"]["generated"] > 0
    with pytest.raises(unbraid.UnbraidError, match="generated_by"):
        unbraid.shape.train(renders, tmp_path / "run", model=other, **options)
    with pytest.raises(unbraid.UnbraidError, match="begun with `model`"):
        unbraid.shape.train(renders, tmp_path / "run", **options)


def test_a_model_that_saw_the_held_out_objects_is_refused(run, renders, tmp_path):
    with pytest.raises(unbraid.UnbraidError, match="trained on the held-out objects"):
        unbraid.shape.evaluate(run, model=train(renders, tmp_path, size=16), views=2)


def test_a_photo_becomes_voxels_and_a_closed_upright_mesh(run, renders, command, tmp_path):
    import trimesh

    photo = renders / "box 2" / "az000_el20.png"  # A tall one.
    assert command("shape", "reconstruct", run, photo, "--out", tmp_path).exit_code == 0
    voxels = torch.from_numpy(np.load(tmp_path / "voxels.npy"))
    assert iou(voxels[None], unpacked(read_shapes(renders)["box 2"][None]).bool()) > 0.4
    for name in ("mesh.obj", "mesh.glb"):
        mesh = trimesh.load(tmp_path / name, force="mesh")
        assert mesh.volume * 32**3 == pytest.approx(int(voxels.sum()), rel=0.25)
        assert mesh.extents.argmax() == 1
    assert (tmp_path / "shape.png").exists()


def test_the_same_command_leaves_a_run_alone_and_another_is_refused(run, renders):
    options = {"size": 16, "holdout": 0.2, "set": SMALL, "device": "cpu"}
    weights = (run / "model" / "model.safetensors").read_bytes()
    unbraid.shape.train(renders, run, steps=120, **options)
    assert (run / "model" / "model.safetensors").read_bytes() == weights
    before = snapshot(run)
    with pytest.raises(unbraid.UnbraidError, match="steps was 120, and is now 9"):
        unbraid.shape.train(renders, run, steps=9, **options)
    with pytest.raises(unbraid.UnbraidError, match="unbraid shape"):
        unbraid.load(run)
    assert snapshot(run) == before
