"""Labels as users lay them out: in split folders, beside masks, in tables and in file names."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from unbraid.data.dataset import open_dataset
from unbraid.data.framing import Framing
from unbraid.data.labels.folders import folder_classes, read_tree
from unbraid.data.sources.memory import as_source
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.errors import UnbraidError


@pytest.mark.parametrize(
    ("folders", "splits", "classes"),
    [
        ("train,test1", "train test", ""),
        ("train_v2,eval,dev", "train test val", ""),
        ("train_imgs,hold-out,unlabeled", "train test other", ""),
        ("train2017,val2017", "train val", ""),
        ("Training,PublicTest", "train test", ""),
        ("1_TrainSet,2_Test Images", "train test", ""),
        ("train,test_a,test_b", "train test test", ""),
        ("train_cats,train_dogs,test_cats,test_dogs", "train train test test", "cats dogs"),
        ("train_A,train_B,test_A", "train train test", "A B"),
        ("train,test,train_backup", "train test other", ""),
    ],
)
def test_splits_under_other_names(folders, splits, classes):
    tree = read_tree([f"{folder}/1.png" for folder in folders.split(",")])
    assert tree.splits == splits.split()
    assert sorted(set(filter(None, folder_classes(tree, None)))) == classes.split()


@pytest.mark.parametrize(
    "folders",
    [
        "train,test tubes",
        "train station,blood test",
        "train,bus,car,dev,ada",
        "train_1,train_2",
        "trainers,contest,valley,devil",
        "Dev,Val,Ada",
        "00000,00001",
    ],
)
def test_classes_that_only_sound_like_splits(folders):
    tree = read_tree([f"{folder}/1.png" for folder in folders.split(",")])
    assert (set(tree.splits), folder_classes(tree, None)) == ({"train"}, folders.split(","))


def photos(root, *patterns, mask=False):
    for pattern in patterns:
        for n in range(3):
            colours = np.random.default_rng(n).integers(0, 256, (4, 4, 3), np.uint8)
            image = Image.fromarray(colours).resize((48, 48), Image.Resampling.BICUBIC)
            (path := root / pattern.format(n)).parent.mkdir(parents=True, exist_ok=True)
            (image.convert("L").point(lambda v: 255 * (v > 127)) if mask else image).save(path)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}.jpg", "{}_mask.png"),
        ("{}.jpg", "{}.png"),
        ("img_{}.png", "mask_{}.jpg"),
        ("images/pug_{}.jpg", "annotations/trimaps/pug_{}.png"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
        ("CelebA-HQ-img/{}.jpg", "CelebAMask-HQ-mask-anno/0/0000{}_l_eye.png"),
        ("leftImg8bit/ulm_{}_leftImg8bit.png", "gtFine/ulm_{}_gtFine_labelIds.png"),
    ],
)
def test_masks_are_left_out(tmp_path, load, photo, mask):
    photos(tmp_path, photo)
    photos(tmp_path, mask, mask=True)
    data = load(tmp_path)
    assert data.train.names == [photo.format(n) for n in range(3)]
    assert any("masks left out: 3" in note for note in data.notes)
    assert len(load(tmp_path, labels="none", keep_masks=True).train) == 6
    assert len(load(tmp_path, labels="none", reader=1).train) == 6


def test_silhouettes_of_flat_renders_are_masks(tmp_path, load):
    write_chairs(tmp_path, 1, size=32, azimuths=2)
    for path in list(tmp_path.rglob("*.png")):
        silhouette = Image.open(path).convert("L").point(lambda v: 255 * (v < 250))
        silhouette.save(path.with_stem(f"{path.stem}_mask"))
    assert any("masks left out: 4" in note for note in load(tmp_path).notes)


def test_classes_that_only_sound_or_look_like_masks(tmp_path, load):
    photos(tmp_path / "faces", "masks/{}.png", "bare/{}.png")
    photos(tmp_path / "glyphs", "alpha/{}.png", "beta/{}.png", mask=True)
    photos(tmp_path / "shoes", "photos/{}.png")
    photos(tmp_path / "shoes", "edges/{}.png", mask=True)
    assert [len(load(folder).train.classes) for folder in tmp_path.iterdir()] == [2, 2, 2]


@pytest.mark.parametrize(
    ("labels", "classes"), [([4, 7], ("4", "7")), (None, ()), ([[0.1], [0.2]], ())]
)
def test_stylegan_shards_are_no_classes(make, load, labels, classes):
    names = ["00000/img00000000.png", "00001/img00001000.png"]
    data = make(*names)
    rows = labels and list(zip(names, labels, strict=True))
    (data / "dataset.json").write_text(json.dumps({"labels": rows}))
    assert (load(data).train.classes, len(load(data).train)) == (classes, 2)
    assert load(data, reader=1).train.classes == ("00000", "00001")


@pytest.mark.parametrize(
    "text", ['{"labels": {"cat": 0}}', '{"labels": ["cat", "dog"]}', "[]", "{"]
)
def test_another_programs_dataset_json_changes_nothing(make, load, text):
    data = make("cat/1.png", "dog/1.png")
    (data / "dataset.json").write_text(text)
    assert load(data).train.classes == ("cat", "dog")


def test_accents_have_one_spelling(make, load):
    mac, typed = make("cafe\u0301/1.png", "tea/1.png", colour="red"), "caf\u00e9"
    assert load(mac, classes=(typed, "tea")).train.classes == (typed, "tea")
    other = make(f"{typed}/1.png", "tea/1.png", root="other", colour="red")
    assert load(other, classes=("cafe\u0301", "tea")).fingerprint == load(mac).fingerprint
    assert load(mac, reader=1).train.classes == ("cafe\u0301", "tea")


def test_classes_spelt_almost_alike_are_named(make, load):
    data = make("1.png", "2.png", "3.png", "4.png", "5.png")
    (data / "t.csv").write_text("file,label\n1.png,cat\n2.png,Cat\n3.png,1\n4.png,1.0\n5.png,-1\n")
    notes = load(data, labels="t.csv").notes
    assert any("'1' and '1.0'; 'Cat' and 'cat'." in note for note in notes)
    assert "In t.csv, the column 'file' names the images." in notes


@pytest.mark.parametrize("folder", ["train", "/gone/train", "dogs", "../data/dogs"])
def test_a_row_for_another_folder_is_not_matched(make, load, folder):
    data = make("test/1.png", "dogs/1.png")
    (data / "t.csv").write_text(f"file,label\n{folder}/1.png,dog\n")
    with pytest.raises(UnbraidError, match="no value for any image"):
        load(data / "test", labels=str(data / "t.csv"))
    assert len(load(data / "test", labels=str(data / "t.csv"), reader=1).train) == 1


@pytest.mark.parametrize("rows", ["/old/cats/{0},a\n/old/dogs/{0},b\n", "/old/photos/{0},a\n"])
def test_rows_follow_data_that_moved(make, load, rows):
    data = make("1.png", root="cats")
    (data / "t.csv").write_text("file,label\n" + rows.format("1.png"))
    assert (
        "All images are of one class, a, so there are no labels."
        in load(data, labels="t.csv").notes
    )


@pytest.mark.parametrize(
    ("table", "option"),
    [
        ("{}/metadata.csv", "auto"),
        ("{}/metadata.csv", "label"),
        ("{}/t.csv", "train/t.csv"),
        ("{}/t.csv", "t.csv:label"),
        ("{}.csv", "train.csv"),
        ("lists/{}_labels.csv", "train_labels.csv"),
        ("../{}.csv", "../train.csv"),
    ],
)
@pytest.mark.parametrize("test_labels", [True, False])
def test_a_table_for_each_split(make, load, labels_of, table, option, test_labels):
    data = make("train/1.png", "train/2.png", "test/1.png", "test/3.png")
    (data / "lists").mkdir()
    (data / table.format("train")).write_text("file_name,label\n1.png,a\n2.png,b\n3.png,gone\n")
    column = "label" if test_labels else "width"
    (data / table.format("test")).write_text(f"file_name,{column}\n1.png,b\n3.png,a\n")
    opened = load(data, labels=option)
    assert labels_of(opened.train) == {"train/1.png": "a", "train/2.png": "b"}
    if test_labels:
        assert labels_of(opened.heldout) == {"test/1.png": "b", "test/3.png": "a"}
    else:
        assert opened.heldout.labels is None


@pytest.mark.parametrize(
    ("folders", "column", "classes"),
    [
        ("", "label", ("0", "1")),
        ("", "breed", ("0", "1")),
        ("", "text", ()),
        ("ab", "label", ("0", "1")),
        ("ab", "licence", ("a", "b")),
    ],
)
def test_hugging_face_metadata_gives_labels_but_captions_do_not(
    make, load, folders, column, classes
):
    names = [f"{folders[n // 2]}/{n}.png" if folders else f"{n}.png" for n in range(4)]
    data = make(*names)
    rows = (json.dumps({"file_name": name, column: n % 2}) for n, name in enumerate(names))
    (data / "metadata.jsonl").write_text("\n".join(rows))
    assert (load(data).train.classes, len(load(data).train)) == (classes, 4)


def test_patterns_read_file_names(make, load):
    data = make("obj1__0.png", "obj1__45.png", "obj12__45.png", "cover.png")
    images = load(data, labels="obj{label}__{pose}.png").train
    assert (images.classes, images.poses.tolist()) == (("1", "12"), ["0", "45", "45"])
    assert load(data, labels="none", poses="*__{}").train.poses.tolist() == ["0", "45", "45"]
    pets = make("x/great_dane_12.jpg", "y/pug_1.png", root="pets")
    assert load(pets, labels="{}_#.jpg").train.classes == ("great_dane", "pug")
    assert load(pets, labels="{}_*").train.classes == ("great", "pug")
    with pytest.raises(UnbraidError, match="fits no file name"):
        load(pets, labels="obj{}")


def test_containers_give_labels_and_splits(tmp_path, load):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        np.savez(tmp_path / name, images=pixels, labels=[5, 6, 6], size=[1, 2, 3])
    data = load(tmp_path, poses="size")
    assert (len(data.train), data.train.classes) == (6, ("5", "6"))
    assert data.heldout.poses.tolist() == ["1", "2", "3"]
    assert load(tmp_path, labels="size").train.classes == ("1", "2", "3")
    assert load(tmp_path, labels="folders").train.classes == ()
    with pytest.raises(UnbraidError, match="nearest are 'size'"):
        load(tmp_path, labels="sise")


def test_given_labels_go_before_what_the_names_look_like(make):
    data = make("train/0002_c1s1_000451_03.jpg", "test/0000_c1s1_000451_03.jpg")
    source = as_source(sorted(data.rglob("*.jpg")), ["b", "a"], [10, 20])
    images = open_dataset(source, Framing(size=8)).train
    assert (images.labels.tolist(), images.poses.tolist()) == ([1, 0], ["10", "20"])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("named", ["", "Img", "Img/img_align_celeba{}"])
def test_celebas_official_tree(make, load, zipped, named):
    names = [f"{n:06}.jpg" for n in range(1, 5)]
    root = make(
        *(f"Img/{copy}/{name}" for copy in ("img_align_celeba", "img_celeba") for name in names)
    )
    for table, values in (("Anno/identity_CelebA", "7789"), ("Eval/list_eval_partition", "0001")):
        (root / table).parent.mkdir()
        (root / f"{table}.txt").write_text(
            "\n".join(map(" ".join, zip(names, values, strict=True)))
        )
    if zipped:
        shutil.make_archive(root / "Img/img_align_celeba", "zip", root / "Img", "img_align_celeba")
        shutil.rmtree(root / "Img/img_align_celeba")
    data = load(root / named.format(".zip" * zipped))
    assert (data.layout, data.train.labels.tolist(), len(data.heldout)) == ("celeba", [0, 0, 1], 1)
    assert all("img_align_celeba" in name or "/" not in name for name in data.everything.names)
