import numpy as np
import pytest
from PIL import Image

from unbraid.data.dataset import DataSettings, open_dataset
from unbraid.data.framing import Framing
from unbraid.data.imageset import ImageSet
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.data.twins import have_twins, signatures, twin_groups


def opened(folder, **settings):
    return open_dataset(folder, Framing(size=32), DataSettings(**settings))


def numbers(images):
    return {name.rpartition("/")[2].partition("_")[0] for name in images.names}


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    """Twenty photos, each also as a thumbnail and as a poor copy in another class."""
    folder = tmp_path_factory.mktemp("album")
    for kind in ("a", "b"):
        (folder / kind).mkdir()
    for n in range(20):
        colours = np.random.default_rng(n).integers(0, 256, (6, 6, 3), np.uint8)
        photo = Image.fromarray(colours).resize((178, 218), Image.Resampling.BICUBIC)
        photo.save(folder / "ab"[n % 2] / f"{n}_full.png")
        photo.save(folder / "ba"[n % 2] / f"{n}_poor.jpg", quality=40)
        photo.thumbnail((48, 48))
        photo.save(folder / "ab"[n % 2] / f"{n}_small.jpg")
    return folder


def test_twins_stay_on_one_side(album):
    split, judged = opened(album, holdout=0.25), opened(album, aside=32)
    for trained, unseen in ((split.train, split.heldout), (judged.train, judged.aside)):
        assert len(trained) + len(unseen) == 60 and not numbers(trained) & numbers(unseen)
    assert any("copies or thumbnails of others: 40" in note for note in split.notes)


def test_an_earlier_run_keeps_its_split(album):
    split = opened(album, holdout=0.25, reader=1)
    assert len(split.heldout) == 16 and numbers(split.train) & numbers(split.heldout)


def test_signatures_find_twins_among_others(album):
    images = opened(album).everything
    found = signatures(images)
    known = found[[images.names.index(name) for name in ("a/0_full.png", "b/1_small.jpg")]]
    twins = images.subset(np.flatnonzero(have_twins(found, known)))
    assert (found.nbytes, len(twins), numbers(twins)) == (48 * 60, 6, {"0", "1"})
    assert not have_twins(found, found[:0]).any()


def test_views_and_look_alikes_are_no_twins(tmp_path):
    write_chairs(tmp_path, 3, size=32)
    assert len(set(twin_groups(signatures(opened(tmp_path).everything)))) == 3 * 48


def test_slow_footage_is_not_one_picture():
    ends = np.random.default_rng(0).uniform(0, 255, (2, 16, 16, 3))
    frames = np.linspace(*ends, 200).astype(np.uint8)
    groups = twin_groups(signatures(ImageSet(frames, np.arange(200), [""] * 200, np.arange(200))))
    assert np.bincount(groups).max() < 20
