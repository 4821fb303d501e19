"""Data that a program holds."""

import datasets
import numpy as np
import pandas
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

from unbraid.data.cache.pack import pack_key
from unbraid.data.framing import Framing
from unbraid.data.inputs import as_images, open_images
from unbraid.data.sources.memory import as_source
from unbraid.errors import UnbraidError

FRAMING = Framing(size=8)
IMAGES = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)
FLOATS = torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255
PICTURES = [Image.fromarray(pixels) for pixels in IMAGES]
NUMBERS = [number % 2 for number in range(12)]
DIGITS = list(map(str, NUMBERS))


def pixels(source):
    images = open_images([source], FRAMING)
    return images.pixels(range(len(images))).numpy()


def column(source, name="label"):
    return [source.listing.columns[name].get(file.name) for file in source.listing.files]


def key(data):
    return pack_key(as_source(data).listing.files, FRAMING)


@pytest.mark.parametrize(
    "data",
    [
        IMAGES,
        IMAGES / 255,
        torch.from_numpy(IMAGES).permute(0, 3, 1, 2),
        FLOATS.clone().requires_grad_(),
        FLOATS.numpy(),
        list(FLOATS),
        PICTURES,
        TensorDataset(FLOATS),
    ],
)
def test_every_form_gives_the_same_pixels(data):
    assert (pixels(as_source(data)) == IMAGES).all()
    assert torch.allclose(as_images(data, FRAMING), FLOATS)


@pytest.mark.parametrize("grey", [IMAGES[..., 0], IMAGES[..., :1], FLOATS[:, :1]])
def test_grey_becomes_colour(grey):
    assert (pixels(as_source(grey)) == IMAGES[..., :1]).all()


def test_a_list_of_paths_keeps_its_order(make):
    data = make("b/1.png", "a/1.png", "a/2.png")
    paths = [data / "b/1.png", str(data / "a/2.png"), data / "a/1.png"]
    assert open_images([as_source(paths)], FRAMING).names == ["b/1.png", "a/2.png", "a/1.png"]
    assert column(as_source(paths * 2, labels=list("abcdef"))) == list("abcdef")
    assert as_source(str(data), labels="folders") == data


@pytest.mark.parametrize(
    "labels",
    [
        NUMBERS,
        np.array(NUMBERS, float)[:, None],
        torch.tensor(NUMBERS),
        list(torch.tensor(NUMBERS)),
        pandas.Series(DIGITS, index=range(12, 0, -1), dtype="category"),
    ],
)
def test_labels_in_any_sequence(labels):
    source = as_source(IMAGES, labels, poses=np.tile([30, 0.5], (12, 1)))
    assert column(source) == DIGITS and column(source, "pose") == ["30,0.5"] * 12


def test_a_missing_label_is_no_class():
    for labels in (["a", None], ["a", np.nan], pandas.Series(["a", pandas.NA])):
        assert column(as_source(IMAGES[:2], labels)) == ["a", None]


def test_data_sets_bring_their_labels(make):
    assert column(as_source(TensorDataset(FLOATS, torch.tensor(NUMBERS)))) == DIGITS
    assert column(as_source([{"photo": PICTURES[0], "age": 3}]), "age") == ["3"]
    folder = Subset(ImageFolder(make("cat/1.png", "dog/1.png")), [1, 0])
    assert column(as_source(folder)) == ["dog", "cat"]
    assert column(as_source(folder, labels=["x", "y"])) == ["x", "y"]


@pytest.mark.parametrize("form", [None, "torch"])
def test_a_hugging_face_data_set(form):
    kinds = {"photo": datasets.Image(), "label": datasets.ClassLabel(names=["cat", "dog"])}
    data = datasets.Dataset.from_dict(
        {"photo": PICTURES, "label": [*NUMBERS[:11], -1]}, datasets.Features(kinds)
    )
    source = as_source(data.with_format(form).select([11, 1, 0]))
    assert (pixels(source) == IMAGES[[11, 1, 0]]).all()
    assert column(source) == [None, "dog", "cat"]


class Augmented(Dataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return torch.rand(3, 8, 8)


def test_the_cache_follows_the_content():
    changed = IMAGES.copy()
    assert key(changed) == key(IMAGES)
    changed[7, 3, 3, 0] ^= 1
    assert key(changed) != key(IMAGES)
    before = torch.get_rng_state()
    first = key(Augmented())
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert key(Augmented()) == first


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (IMAGES[0], None, "one image.*N x H x W x 3"),
        (np.zeros((12, 5, 8, 8)), None, r"\(12, 5, 8, 8\).*N x 3 x H x W"),
        (IMAGES.astype(np.int64), None, "int64.*uint8"),
        (IMAGES[:0], None, r"\(0, 8, 8, 3\)"),
        (FLOATS * 255, None, r"Scale them to \[0, 1\]"),
        (TensorDataset(FLOATS * 2 - 1), None, r"Scale them to \[0, 1\]"),
        ([PICTURES[0], 3], None, "Item 1 \\(int\\)"),
        ([{"text": "a"}], None, "no 'image', only text"),
        (["nowhere.png"], None, "nowhere.png"),
        ({"train": IMAGES}, None, "train.*choose one"),
        (DataLoader(PICTURES), None, "DataLoader"),
        (IMAGES, NUMBERS[:5], "5 labels for 12 images"),
        (IMAGES, np.eye(12), "one name or number"),
        (IMAGES, 3, "one for each image"),
        ("photos", NUMBERS, "list of paths"),
    ],
)
def test_bad_data_is_refused_with_what_was_expected(data, labels, message):
    with pytest.raises(UnbraidError, match=message):
        as_source(data, labels)
