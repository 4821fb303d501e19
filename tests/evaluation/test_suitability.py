from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from metrics.stand_ins import chairs, image_set, noise
from PIL import Image

from unbraid.data.dataset import open_dataset
from unbraid.data.framing import Framing
from unbraid.evaluation.verdict import data_cautions, default_method


def cautions(images):
    return " ".join(data_cautions(SimpleNamespace(train=images)))


def test_sound_data_draws_no_caution():
    assert cautions(chairs(count=16)) == ""


def test_copies_do_not_count_as_images():
    assert "only 48" in cautions(chairs().subset(np.arange(480) % 48))


def test_unaligned_pictures_have_nothing_in_common():
    rng = np.random.default_rng(0)
    scattered = [np.roll(one, rng.integers(32, size=2), (0, 1)) for one in chairs(count=16).pack]
    assert "no layout in common" in cautions(image_set(np.array(scattered)))


def test_an_object_that_spins_has_something_in_common():
    bar = Image.new("RGB", (32, 32))
    bar.paste("white", (3, 12, 29, 20))
    turns = [bar.rotate(angle, Image.Resampling.BILINEAR) for angle in np.arange(0, 180, 1.5)]
    assert cautions(image_set(np.array(turns))) == ""


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_are_noticed(seed):
    images = chairs(count=16)
    shuffled = replace(images, labels=np.random.default_rng(seed).permutation(images.labels))
    assert "labels seem to mean nothing" in cautions(shuffled)


def test_labels_that_change_a_few_pixels_mean_something():
    pixels, labels = chairs(count=16).pack.copy(), np.random.default_rng(0).integers(2, size=128)
    pixels[labels == 1, 3:5, 3:9] = 0
    assert cautions(image_set(pixels, labels)) == ""


def test_real_animal_faces_draw_no_caution(shared_data):
    assert data_cautions(open_dataset(shared_data / "animal_faces.tar", Framing(size=32))) == []


@pytest.mark.parametrize(
    ("classes", "each", "posed", "method"),
    [
        (0, 100, False, "kin"),
        (40, 1, False, "kin"),
        (40, 60, False, "lord"),
        (8, 6, False, "lord"),
        (3, 96, True, "lord"),
        (2, 300, False, "overlord"),
        (2, 600, True, "overlord"),
    ],
)
def test_the_default_method_follows_the_classes(classes, each, posed, method):
    rows = np.arange(max(classes, 1) * each)
    poses = (rows % each).astype(str) if posed else None
    images = image_set(noise(len(rows), 2), rows // each if classes else None, poses=poses)
    assert default_method(images) == method
    assert default_method(images, offline=True) == method.replace("overlord", "lord")
