import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from unbraid.data.inputs import as_images
from unbraid.errors import UnbraidError


def test_cars3d(tmp_path, load):
    renders = np.zeros((16, 16, 3, 24, 4), np.uint8)
    renders[:, :, 0] = np.arange(24)[:, None]
    renders[:, :, 1] = np.arange(4)
    for car in (1, 2, 5):
        renders[:, :, 2] = car
        savemat(tmp_path / f"car_{car:03d}_mesh.mat", {"im": renders})
    (tmp_path / "car_009_mesh.mat").write_bytes(b"MATLAB")
    data = load(tmp_path, holdout=0.3)
    images, index = data.everything, 96 + 3 * 4 + 2
    assert (data.layout, images.classes) == ("cars3d", ("car_001", "car_002", "car_005"))
    assert (images.labels[index], images.poses[index]) == (1, "az045_el12")
    assert images.pixels([index])[0, 0, 0].tolist() == [3, 2, 2]
    assert len(data.heldout) == 96 and len(set(data.heldout.labels)) == 1
    assert [name for name, _ in data.skipped] == ["car_009_mesh.mat"]
    assert len(load(tmp_path / "car_001_mesh.mat").train) == 96


@pytest.fixture(params=["upstream", "kaggle"])
def celeba(request, make):
    """Four people with two photos each: red inside the central 128 pixels, blue outside."""
    kaggle = request.param == "kaggle"
    names = [f"{number:06d}.jpg" for number in range(1, 9)]
    root = make(*("img_align_celeba/" * (1 + kaggle) + name for name in names))
    for shade, path in enumerate(sorted(root.rglob("*.jpg"))):
        image = Image.new("RGB", (178, 218), "blue")
        image.paste((255, shade, 0), (25, 45, 153, 173))
        image.save(path, format="PNG")

    def table(stem, header, rows):
        lines = [header, *(f"{name} {row}" for name, row in zip(names, rows, strict=True))]
        if kaggle:
            lines = [",".join(line.split()) for line in [f"image_id {header}", *lines[1:]]]
        text = "\r\n".join(lines if kaggle else ["8", *lines])
        (root / f"{stem}.{'csv' if kaggle else 'txt'}").write_bytes(text.encode())

    table("list_attr_celeba", "Bald Male Young", ["-1  1 -1", " 1 -1 -1"] * 4)
    table("list_landmarks_align_celeba", "eye_x eye_y nose_x nose_y", ["25 45  89 141"] * 8)
    people = (f"{name} {index // 2 * 10}" for index, name in enumerate(names))
    (root / "identity_CelebA.txt").write_text("\n".join(people))
    return root


def test_celeba_has_its_crop_people_and_landmarks(celeba, load):
    data = load(celeba)
    assert (data.layout, data.faces, data.skipped) == ("celeba", True, [])
    assert data.train.classes == ("0", "10", "20", "30")
    assert (data.train.pixels([0]).numpy() == [255, 0, 0]).all()
    assert data.train.landmarks[0].tolist() == [[0, 0], [0.5, 0.75]]
    assert as_images(celeba / data.train.names[0], data.framing).equal(data.train.images([0]))


def test_celeba_holds_out_whole_people_under_any_labels(celeba, load):
    attributes = next(celeba.glob("list_attr*")).name
    data = load(celeba, labels=f"{attributes}:male", holdout=0.25)
    assert data.train.classes == ("Male", "not_Male")
    assert data.everything.labels.tolist() == [0, 1] * 4
    people = load(celeba, holdout=0.25).heldout
    assert len(set(people.labels)) == 1
    assert (
        data.heldout.names
        == people.names
        == load(celeba, labels="none", holdout=0.25).heldout.names
    )
    with pytest.raises(UnbraidError, match="nearest are 'Male'"):
        load(celeba, labels=f"{attributes}:Mael")


def test_celeba_follows_its_partition(celeba, load):
    rows = (f"{number:06d}.jpg {part}" for number, part in enumerate("00001122", 1))
    (celeba / "list_eval_partition.txt").write_text("\n".join(rows))
    data = load(celeba)
    assert (data.train.labels.tolist(), data.heldout.labels.tolist()) == ([0, 0, 1, 1], [2, 2])


def test_celeba_hq_shows_faces(make, load):
    data = load(make("train/male/1.jpg", "train/female/2.jpg", "val/male/3.jpg", root="celeba_hq"))
    assert (data.faces, data.train.classes, len(data.heldout)) == (True, ("female", "male"), 1)


def test_3d_chairs_take_their_pose_from_the_fields(make, load):
    views = ["a/renders/image_030_p020_t348", "a/renders/image_032_p030_t000"]
    views += ["b/renders/image_031_p030_t000"]
    images = load(make(*(f"rendered_chairs/{view}_r096.png" for view in views))).train
    assert (images.classes, images.labels.tolist()) == (("a", "b"), [0, 0, 1])
    assert images.poses.tolist() == ["p020_t348", "p030_t000", "p030_t000"]


def test_edges2shoes_gives_both_halves_and_keeps_pairs_together(make, load):
    root = make(*(f"train/{number}_AB.jpg" for number in range(8)), "val/1_AB.jpg")
    for shade, path in enumerate(sorted(root.rglob("*.jpg"))):
        image = Image.new("RGB", (16, 8), (0, shade, 200))
        image.paste((200, shade, 0), (0, 0, 8, 8))
        image.save(path, format="PNG")
    data = load(root)
    assert (data.train.classes, data.heldout.labels.tolist()) == (("edges", "photo"), [0, 1])
    assert data.train.pixels([0, 1])[:, 0, 0].tolist() == [[200, 0, 0], [0, 0, 200]]
    assert data.heldout.poses.tolist() == ["val/1_AB"] * 2
    split = load(root, holdout=0.25)
    assert len(split.heldout) == 4 and not set(split.heldout.poses) & set(split.train.poses)


def test_market_1501(make, load, labels_of):
    train = [f"bounding_box_train/{person}_c1s1_000451_03.jpg" for person in ("0002", "0007")]
    test = [f"bounding_box_test/{person}_c3s2_000001_00.jpg" for person in ("-1", "0000", "0001")]
    data = load(make(*train, *test, "query/0001_c1s1_001051_00.jpg.jpg", size=(8, 16)))
    assert labels_of(data.train) == {train[0]: "0002", train[1]: "0007"}
    assert labels_of(data.heldout) == {test[2]: "0001"}
    assert {name for name, _ in data.skipped} == set(test[:2])


@pytest.mark.parametrize(
    ("name", "holdout", "train", "heldout", "classes"),
    [("cars3d", 0.11, 163 * 96, 20 * 96, 183), ("afhq", 0, 2010, 41, 3)],
)
def test_real_archives(shared_data, load, name, holdout, train, heldout, classes):
    data = load(shared_data / f"{name}.tar", holdout=holdout)
    assert (len(data.train), len(data.heldout), data.skipped) == (train, heldout, [])
    assert len(data.train.classes) == classes
