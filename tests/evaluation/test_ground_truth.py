"""Which images a model is evaluated on."""

import shutil

import numpy as np
import pytest
from PIL import Image
from runs import train

import unbraid
from unbraid.errors import UnbraidError
from unbraid.evaluation.ground_truth import count_trained_on, open_source


def test_thumbnails_of_training_images_are_noticed(chairs, trained):
    model = unbraid.load(trained("lord"), "cpu")
    names = model.dataset().train.names[:3]
    copies = [
        Image.open(chairs / name).resize((96, 96), Image.Resampling.LANCZOS) for name in names
    ]
    others = [Image.fromarray(255 - np.asarray(image)) for image in copies]
    source = open_source(model, copies + others, list("aaabbb"), None, None)
    assert source.images.labels.tolist() == [0, 0, 0, 1, 1, 1]
    assert not np.isin(source.images.hashes, model.training_hashes).any()
    assert count_trained_on(model, source.images) == 3
    with pytest.raises(UnbraidError, match="needs the images"):
        open_source(model, None, ["a", "b"], None, None)


def test_an_earlier_run_is_relabelled_by_its_own_rules(chairs, tmp_path):
    for old, new in (("chair_000", "train"), ("chair_001", "test1")):
        shutil.copytree(chairs / old, tmp_path / "data" / new)
    train(tmp_path / "data", tmp_path / "run", set=["data.reader=1"], steps=4)
    source = open_source(unbraid.load(tmp_path / "run", "cpu"), None, "folders", None, None)
    assert (source.images.classes, len(source.images)) == (("test1", "train"), 12)
