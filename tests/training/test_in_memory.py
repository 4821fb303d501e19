"""Training on images that are in no folder."""

import numpy as np
import pytest
from PIL import Image
from runs import config, train, weights

import unbraid
from unbraid import UnbraidError


@pytest.fixture(scope="module")
def pictures(chairs):
    files = sorted(chairs.rglob("*.png"))
    images = np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])
    return images, [file.parent.name for file in files]


def test_an_array_resumes_to_the_weights_of_a_list_of_the_same_pictures(pictures, tmp_path):
    images, names = pictures

    def stop(event):
        if event.step == 5:
            raise KeyboardInterrupt

    every_step = {"runtime.checkpoint_seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        train(images, tmp_path / "a", labels=names, callbacks=[stop], set=every_step)
    assert unbraid.load(tmp_path / "a").steps == 4
    assert train(images, tmp_path / "a", labels=names).classes == tuple(sorted(set(names)))
    train(list(map(Image.fromarray, images)), tmp_path / "b", labels=np.array(names))
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
    assert config(tmp_path / "a")["data_path"] is None
    with pytest.raises(UnbraidError, match="data differs"):
        train(images, tmp_path / "a", labels=names[::-1])


def test_the_returned_model_knows_its_held_out_images_and_a_loaded_one_says_how(pictures, tmp_path):
    images, names = pictures
    for _ in range(2):
        model = train(images, tmp_path, labels=names, holdout=0.2)
        scores = unbraid.evaluate(model, metrics=["reconstruction"])
        assert scores.about["training_images_evaluated"] == 0
    with pytest.raises(UnbraidError, match=r"in memory.*`data`.*unbraid\.train"):
        unbraid.evaluate(tmp_path)


def test_fine_tuning_adds_one_labelled_class(pictures, trained, tmp_path):
    images, options = pictures[0][:6], {"from_model": trained("lord"), "steps": 3}
    with pytest.raises(UnbraidError, match="one for each image as `labels`"):
        train(images, tmp_path, **options)
    assert train(images, tmp_path, labels=["stool"] * 6, **options).classes[0] == "stool"
