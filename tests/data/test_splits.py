import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbraid.data.dataset import DataSettings
from unbraid.data.splits import classes_are_fine, duplicates_across, hold_out_shares
from unbraid.errors import UnbraidError


def test_objects_are_many_and_species_few():
    assert classes_are_fine(np.repeat(np.arange(40), 24))
    assert not classes_are_fine(np.repeat(np.arange(18), 110))
    assert not classes_are_fine(None)


def test_few_classes_give_a_share_of_each(make, load):
    data = make(
        *(
            f"{pet}/{n}.png"
            for pet, count in {"a": 20, "b": 10, "c": 1}.items()
            for n in range(count)
        )
    )
    first = load(data, holdout=0.2)
    assert np.bincount(first.heldout.labels).tolist() == [4, 2]
    assert np.bincount(first.train.labels).tolist() == [16, 8, 1]
    assert load(data, holdout=0.2).heldout.names == first.heldout.names
    assert load(data, holdout=0.2, split_seed=1).heldout.names != first.heldout.names


def test_many_classes_are_held_out_whole_without_copies_of_training_images(make, load):
    make(*(f"{sku}/placeholder.png" for sku in range(40)), colour="white")
    data = load(make(*(f"{sku}/photo.png" for sku in range(40))), holdout=0.25)
    assert (len(set(data.train.labels)), len(data.train), len(data.heldout)) == (30, 60, 10)
    assert not set(data.train.labels) & set(data.heldout.labels)
    assert duplicates_across(data.train, data.heldout) == []


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 15), st.booleans())), st.integers())
def test_units_and_duplicates_stay_on_one_side(images, seed):
    units, hashes, classes = ([image[part] for image in images] for part in range(3))
    held = hold_out_shares(list(map(str, units)), hashes, classes, 0.3, seed)
    for values in map(np.array, (units, hashes)):
        assert not set(values[held]) & set(values[~held])


def test_duplicates_across_given_splits_are_named(make, load):
    make("train/a.png", "val/b.png", colour="red")
    data = load(make("train/c.png", "val/d.png"))
    assert duplicates_across(data.train, data.heldout) == [("train/a.png", "val/b.png")]
    assert any("exact copies" in note for note in data.notes)


def test_impossible_holdouts(make, load):
    with pytest.raises(UnbraidError, match=r"share below 1, such as 0\.1"):
        DataSettings(holdout=20)
    with pytest.raises(UnbraidError, match="too few"):
        load(make("a.png"), holdout=0.5)


def test_a_few_images_are_set_aside_where_nothing_is_held_out(make, load):
    counts = {"a": 40, "b": 9, "c": 1}
    data = make(*(f"{pet}/{n}.png" for pet, count in counts.items() for n in range(count)))
    plain, judged = load(data), load(data, aside=32)
    assert plain.aside is None and judged.heldout is None
    assert sorted(np.bincount(judged.aside.labels)) == [2, 3]
    assert sorted(judged.train.names + judged.aside.names) == sorted(plain.train.names)
    assert (judged.fingerprint, len(judged.everything)) == (plain.fingerprint, 50)
    assert any("set aside" in note for note in judged.notes)
    assert len(load(data, aside=2).aside) == 2
    assert load(data, aside=32, holdout=0.1).aside is None
    assert load(make(*(f"{n}/1.png" for n in range(20)), root="singles"), aside=32).aside is None
