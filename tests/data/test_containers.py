import io
import json
import os
import tarfile
import tracemalloc

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import torch
from PIL import Image

from unbraid import extras
from unbraid.data.framing import Framing
from unbraid.data.inputs import open_images
from unbraid.data.sources.listing import list_files
from unbraid.errors import UnbraidError
from unbraid.pictures.files import save_picture

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
NUMBERS = np.arange(40) % 3
DIGITS = [str(number) for number in NUMBERS]
KINDS = ["ant", "bee", "cod"]
NAMES = [KINDS[number] for number in NUMBERS]


def png(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def read(path):
    """The pixels, and each column in their order."""
    images = open_images([path], Framing(size=8))
    with list_files(path, containers=True) as listing:
        columns = {
            column: [values.get(name) for name in images.names]
            for column, values in listing.columns.items()
        }
    return images.pixels(range(len(images))).numpy(), columns


def write_parquet(path, rows, images=IMAGES):
    cells = [{"bytes": png(images[row]), "path": None} for row in rows]
    features = {"label": {"names": KINDS, "_type": "ClassLabel"}}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.table({"image": cells, "label": NUMBERS[rows]}, metadata=about)
    pyarrow.parquet.write_table(table, path, row_group_size=7)


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")


def test_parquet_shards_with_the_names_of_their_classes(tmp_path):
    write_parquet(tmp_path / "train-00000-of-00002.parquet", range(35))
    write_parquet(tmp_path / "train-00001-of-00002.parquet", range(35, 40))
    pixels, columns = read(tmp_path)
    assert (pixels == IMAGES).all() and columns == {"label": NAMES}
    with list_files(tmp_path, containers=True) as listing:
        assert [listing.files[row].read() for row in (33, 2)] == [png(IMAGES[33]), png(IMAGES[2])]


@pytest.mark.parametrize(
    ("suffix", "form", "column"),
    [("cls", "{}\n", "cls"), ("txt", "{}", "label"), ("json", '{{"label": "{}"}}', "label")],
)
def test_tar_shards_with_each_kind_of_label(tmp_path, suffix, form, column):
    for shard in range(2):
        members = {}
        for key, row in enumerate(range(20 * shard, 20 * shard + 20)):
            members[f"{key}.png"] = png(IMAGES[row])
            members[f"{key}.{suffix}"] = form.format(NAMES[row]).encode()
        write_tar(tmp_path / f"part-{shard}.tar", members)
    for path, count in ((tmp_path, 40), (tmp_path / "part-0.tar", 20)):
        pixels, columns = read(path)
        assert (pixels == IMAGES[:count]).all() and columns[column] == NAMES[:count]


def test_annotations_in_an_archive_of_folders_are_not_labels(tmp_path):
    members = {f"{kind}/1.png": png(IMAGES[0]) for kind in KINDS}
    write_tar(tmp_path / "a.tar", members | {f"{kind}/1.txt": b"0 1 1" for kind in KINDS})
    assert read(tmp_path / "a.tar")[1] == {}


@pytest.mark.parametrize(
    "stored",
    [
        IMAGES,
        np.asfortranarray(IMAGES),
        IMAGES.astype(">i8"),
        IMAGES.transpose(0, 3, 1, 2) / 255,
        IMAGES.astype(np.float32) / 127.5 - 1,
    ],
)
@pytest.mark.parametrize("name", ["images.npy", "a.npz", "a.h5"])
def test_arrays_with_their_labels(tmp_path, name, stored):
    np.save(tmp_path / "images.npy", stored)
    np.save(tmp_path / "labels.npy", NUMBERS)
    np.savez_compressed(tmp_path / "a.npz", imgs=stored, masks=IMAGES, y=np.eye(3)[NUMBERS])
    write_h5(tmp_path / "a.h5", **{"set/photos": stored, "set/labels": NUMBERS[:, None]})
    pixels, columns = read(tmp_path / name)
    assert (pixels == IMAGES).all() and columns["label"] == DIGITS


def test_splits_factors_and_class_names_in_one_file(tmp_path):
    arrays = {"x_train": IMAGES[:20], "x_val": IMAGES[20:], "class_names": KINDS}
    arrays |= {"y_train": NUMBERS[:20], "y_val": NUMBERS[20:], "about": np.array([{}])}
    np.savez(tmp_path / "a.npz", **arrays, latents=np.tile([1.0, 0.5], (20, 1)))
    pixels, columns = read(tmp_path / "a.npz")
    assert (pixels == IMAGES).all() and columns["label"] == NAMES
    assert columns["split"] == ["train"] * 20 + ["val"] * 20
    assert (columns["latents_0"][0], columns["latents_1"][0]) == ("1", "0.5")


def test_grey_arrays_and_one_image_a_file(tmp_path):
    grey = IMAGES[..., 0]
    np.save(tmp_path / "a.npy", grey[0])
    np.save(tmp_path / "b.npy", grey[1:])
    assert (read(tmp_path)[0] == grey[..., None]).all()
    np.save(tmp_path / "bits.npy", grey // 128)
    assert (read(tmp_path / "bits.npy")[0] == 255 * (grey[..., None] // 128)).all()


@pytest.mark.parametrize(("photos", "rows"), [(5, 40), (2, 2)])
def test_a_container_beside_photos_is_named_and_not_read(make, capsys, photos, rows):
    data = make(*(f"{number}.png" for number in range(photos)))
    np.savez(data / "copy.npz", images=IMAGES[:rows])
    assert len(read(data)[0]) == photos
    assert "copy.npz: a NumPy array is not opened here" in capsys.readouterr().err


def test_our_own_pictures_do_not_hide_a_container(tmp_path):
    np.savez(tmp_path / "a.npz", images=IMAGES)
    for number in range(5):
        save_picture(torch.zeros(3, 8, 8), tmp_path / f"{number}.png")
    assert (read(tmp_path)[0] == IMAGES).all()


def test_bad_containers_are_refused_with_the_cause(tmp_path, monkeypatch):
    np.savez(tmp_path / "codes.npz", content=np.zeros((40, 16)), style=np.zeros((40, 16)))
    pyarrow.parquet.write_table(pyarrow.table({"url": ["a"]}), tmp_path / "links.parquet")
    np.save(tmp_path / "cut.npy", IMAGES)
    write_h5(tmp_path / "cut.h5", images=IMAGES)
    write_parquet(tmp_path / "cut.parquet", range(40))
    for path in tmp_path.glob("cut.*"):
        os.truncate(path, 128 + 10 * IMAGES[0].size)
    with h5py.File(tmp_path / "endless.h5", "w") as file:
        file.create_dataset("images", (10**9, 8, 8), np.uint8, chunks=True)
    messages = {"codes": r"\(40, 16\).*N x H x W", "links": "url", "cut": "damaged"}
    for path in tmp_path.iterdir():
        with pytest.raises(UnbraidError, match=messages.get(path.stem, "past the limit")):
            read(path)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(UnbraidError, match=r"unbraid\[hdf5\]"):
        read(tmp_path / "cut.h5")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5"])
def test_an_array_is_never_held_whole(tmp_path, name):
    large = np.zeros((160, 256, 256, 3), np.uint8)
    write = {"a.npy": np.save, "a.npz": np.savez_compressed}.get(name)
    write(tmp_path / name, large) if write else write_h5(tmp_path / name, images=large)
    tracemalloc.start()
    count = len(read(tmp_path / name)[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 160 and peak < large.nbytes / 2
