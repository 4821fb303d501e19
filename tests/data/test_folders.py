import io
import os
import shutil
import tarfile
import zipfile

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unbraid.data.labels.folders import folder_classes, read_tree
from unbraid.data.sources import archives, listing
from unbraid.errors import UnbraidError
from unbraid.files import OUTPUT_MARKER
from unbraid.pictures.files import save_picture

PETS = ("cat/1.png", "cat/2.png", "dog/1.png")


@pytest.mark.parametrize("wrapper", ["", "only/", "archive/images/"])
def test_flat_data_has_no_labels_and_natural_order(make, load, wrapper):
    data = load(make(f"{wrapper}10.png", f"{wrapper}2.png"))
    assert data.train.names == [f"{wrapper}2.png", f"{wrapper}10.png"]
    assert data.train.labels is None and data.heldout is None


@pytest.mark.parametrize("pattern", ["{}/1.png", "pets/pets/{}/1.png", "{}/images/1.png"])
def test_folders_are_classes(make, load, pattern):
    images = load(make(pattern.format("dog"), pattern.format("cat"))).train
    assert (images.classes, images.labels.tolist()) == (("cat", "dog"), [0, 1])
    assert images.hashes[0] != images.hashes[1]


def test_two_readings_are_both_shown(make, load):
    data = make("boots/A/1.png", "shoes/B/1.png", "shoes/C/1.png")
    with pytest.raises(UnbraidError, match=r"(?s)folders:1.*boots, shoes.*folders:2.*boots/A"):
        load(data)
    assert load(data, labels="folders:1").train.classes == ("boots", "shoes")
    assert load(data, labels="folders:2").train.classes == ("A", "B", "C")
    assert load(data, labels="none").train.labels is None
    with pytest.raises(UnbraidError, match="too deep"):
        load(data, labels="folders:3")


def test_poses_from_folders(make, load):
    data = make("a/left/1.png", "a/right/1.png", "b/left/1.png")
    images = load(data, labels="folders:1", poses="folders:2").train
    assert images.poses.tolist() == ["left", "right", "left"]
    assert load(data, labels="folders:2").train.classes == ("a/left", "a/right", "b/left")


def test_loose_images_beside_classes_are_never_silent(make, load):
    data = load(make(*PETS, "cover.png"))
    assert data.skipped == [("cover.png", "no class in the folders")]
    assert any("1, such as cover.png" in note for note in data.notes)
    with pytest.raises(UnbraidError, match='labels="none"'):
        load(make("a.png", "b.png", "c.png"))


@pytest.mark.parametrize(
    "pattern",
    ["{split}/{pet}", "afhq/{split}/{pet}", "{pet}/{split}", "seg_{split}/seg_{split}/{pet}"],
)
@pytest.mark.parametrize("other", ["val", "test", "Validation"])
def test_splits_are_not_classes(make, load, pattern, other):
    places = [("train", "cat"), ("train", "dog"), (other, "dog")]
    data = load(make(*(pattern.format(split=split, pet=pet) + "/1.png" for split, pet in places)))
    assert data.train.classes == data.heldout.classes == ("cat", "dog")
    assert (data.train.labels.tolist(), data.heldout.labels.tolist()) == ([0, 1], [1])


def test_other_splits(make, load):
    vehicles = load(make("bus/1.png", "train/1.png", root="a"))
    assert vehicles.train.classes == ("bus", "train")
    cycle = load(make("trainA/1.png", "trainB/1.png", "testB/1.png", root="b"))
    assert (cycle.train.classes, cycle.heldout.labels.tolist()) == (("A", "B"), [1])
    contest = load(make("train/cat/1.png", "train/dog/1.png", "test/1.png", root="c"))
    assert contest.train.classes == ("cat", "dog") and contest.heldout.labels is None
    assert "The test split has no class in the folders." in contest.notes
    three = load(make("train/1.png", "val/1.png", "test/1.png", root="d"))
    assert (three.train.names, three.heldout.names) == (["train/1.png"], ["val/1.png"])
    assert len(load(make("val/1.png", "test/1.png", root="e")).train) == 0


def test_a_test_split_of_one_unlabelled_folder_is_no_class(make, load):
    data = load(make("train/train/cat/1.png", "train/train/dog/1.png", "test/test/1.png"))
    assert data.train.classes == ("cat", "dog") and len(data.heldout) == 1


def test_clutter_is_neither_image_nor_class(make, load):
    junk = ["cat/._1.png", "__MACOSX/cat/1.png", ".ipynb_checkpoints/1.png", "cat/Thumbs.db"]
    data = make(*PETS, *junk, ".DS_Store")
    (data / "empty").mkdir()
    opened = load(data)
    assert (opened.train.names, opened.train.classes) == (list(PETS), ("cat", "dog"))
    assert opened.skipped == []


def test_bad_files_are_skipped_by_name(make, load):
    data = make("good.png", "cut.png", size=(64, 64))
    (data / "cut.png").write_bytes((data / "cut.png").read_bytes()[:80])
    (data / "empty.jpg").touch()
    (data / "page.jpg").write_text("<html>")
    (data / "notes.txt").write_text("notes")
    opened = load(data)
    assert opened.train.names == ["good.png"]
    reasons = {name: reason.split()[0] for name, reason in opened.skipped}
    assert reasons == {
        "cut.png": "damaged",
        "empty.jpg": "empty",
        "page.jpg": "not",
        "notes.txt": "not",
    }


def test_missing_and_empty_folders(tmp_path, load):
    with pytest.raises(UnbraidError, match="does not exist"):
        load(tmp_path / "typo")
    with pytest.raises(UnbraidError, match="no readable image"):
        load(tmp_path)


def test_odd_names_and_links(make, load):
    names = ["[b]old/-a b.png", "é猫/1.png"]
    data, elsewhere = make(*names), make("far.png", root="elsewhere")
    (data / "linked").symlink_to(elsewhere)
    (data / "é猫/2.png").symlink_to(elsewhere / "far.png")
    (data / "é猫/loop").symlink_to(data)
    (data / "é猫/up").symlink_to(data.parent)
    (data / "é猫/gone.png").symlink_to(data / "nothing")
    opened = load(data)
    assert set(opened.train.names) == {*names, "linked/far.png", "é猫/2.png"}
    assert opened.skipped == [("é猫/gone.png", "a broken link")]


def test_our_outputs_are_data_only_when_named(make, load):
    data = make(*PETS)
    before = load(data).fingerprint
    make("run/previews/1.png")
    (data / "run" / OUTPUT_MARKER).touch()
    save_picture(torch.zeros(3, 8, 8), data / "grids/grid.png")
    assert load(data).fingerprint == before
    assert load(data / "run").train.names == ["previews/1.png"]
    assert load(data / "grids").train.names == load(data / "grids/grid.png").train.names


def test_nothing_is_written_into_the_data(make, load):
    data = make(*PETS)
    before = {path: path.stat().st_mtime_ns for path in [data, *data.rglob("*")]}
    data.chmod(0o555)
    assert len(load(data).train) == 3
    assert {path: path.stat().st_mtime_ns for path in [data, *data.rglob("*")]} == before


def test_the_fingerprint_follows_content_alone(make, load, tmp_path):
    data = make(*PETS)
    first = load(data).fingerprint
    assert load(shutil.copytree(data, tmp_path / "copy")).fingerprint == first
    os.utime(data / PETS[0], (1, 1))
    seen = [load(data).fingerprint]
    assert seen == [first]
    make(PETS[0], colour="black")
    os.utime(data / PETS[0], (1, 1))
    seen.append(load(data).fingerprint)
    seen.append(load(make("dog/2.png")).fingerprint)
    (data / PETS[1]).unlink()
    seen += [load(data).fingerprint, load(data, labels="none").fingerprint]
    assert len(set(seen)) == 5


def test_choosing_classes(make, load):
    data = make(*PETS, "fox/1.png")
    assert load(data, classes=("fox", "dog")).train.names == ["dog/1.png", "fox/1.png"]
    assert load(data, classes=("cat",)).train.labels is None
    with pytest.raises(UnbraidError, match="nearest are 'cat'"):
        load(data, classes=("cats",))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_reads_as_its_folder(make, load, tmp_path, kind):
    data = make(*PETS, "é猫/1.png", "__MACOSX/._1.png", "run/1.png")
    (data / "run" / OUTPUT_MARKER).touch()
    os.link(data / PETS[0], data / "dog/same.png")
    archive = shutil.make_archive(tmp_path / "pets", kind, tmp_path, "data")
    assert load(archive).fingerprint == load(data).fingerprint


def test_members_that_point_outside_write_nothing(make, load, tmp_path):
    png = (make("a.png") / "a.png").read_bytes()
    with zipfile.ZipFile(tmp_path / "data/a.zip", "w") as archive:
        for name in ("../up.png", f"{tmp_path}/root.png", "win\\dows.png"):
            archive.writestr(name, png)
    names = load(tmp_path / "data/a.zip", labels="none").train.names
    assert len(names) == 3 and {"up.png", "win/dows.png"} < set(names)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.parametrize(("kind", "keep"), [("zip", 200), ("gztar", 200), ("tar", 6 * 512)])
def test_a_cut_archive_is_refused(make, load, tmp_path, kind, keep):
    data = make(*"abcdefgh")
    if kind == "tar":
        with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for path in data.iterdir():
                archive.add(path, path.name)
    else:
        shutil.make_archive(tmp_path / "a", kind, data)
    path = next(tmp_path.glob("a.*"))
    os.truncate(path, keep)
    with pytest.raises(UnbraidError, match="damaged, incomplete"):
        load(path)


def test_archive_limits(make, load, tmp_path, monkeypatch):
    for size, message in ((3 * 10**9, "more than 2 GB"), (15 * 10**8, "unpacks to more than 1 GB")):
        info = tarfile.TarInfo("a.png")
        info.size = size
        (tmp_path / "big.tar").write_bytes(info.tobuf())
        with pytest.raises(UnbraidError, match=message):
            load(tmp_path / "big.tar")
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    with pytest.raises(UnbraidError, match="more than 2 members"):
        load(shutil.make_archive(tmp_path / "many", "zip", make(*PETS)))


@given(st.sampled_from(["a.zip", "a.tar"]), st.data())
def test_a_damaged_archive_lists_or_is_refused(tmp_path_factory, name, data):
    stream = io.BytesIO()
    if name == "a.zip":
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(zipfile.ZipInfo("a/b.png"), b"content")
    else:
        stream.write(tarfile.TarInfo("a/b.png").tobuf() + bytes(1024))
    raw = bytearray(stream.getvalue())
    raw[data.draw(st.integers(0, min(len(raw), 512) - 1))] = data.draw(st.integers(0, 255))
    path = tmp_path_factory.mktemp("damaged") / name
    path.write_bytes(raw)
    try:
        with listing.list_files(path) as found:
            assert all(file.read() in (b"content", b"") for file in found.files)
    except UnbraidError as error:
        assert name in str(error)


folder = st.sampled_from(["a", "b", "train", "val", "testA"])


@given(st.lists(st.lists(folder, max_size=3), min_size=1, max_size=6), st.lists(folder, max_size=2))
def test_wrappers_change_neither_splits_nor_classes(paths, wrappers):
    def reading(above):
        tree = read_tree(["/".join([*above, *path, "1.png"]) for path in paths])
        return tree.splits, folder_classes(tree, 1)

    assert reading(wrappers) == reading([])
