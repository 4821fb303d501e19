import numpy as np

from unbraid.methods.sampling import affordable_images, balanced


def test_a_short_budget_takes_several_images_of_some_of_many_classes():
    labels = np.repeat(np.arange(10_000), 20)
    chosen = affordable_images(len(labels), labels, 1600)
    assert np.unique(labels[chosen], return_counts=True)[1].tolist() == [16] * 100
    assert set(chosen) < set(affordable_images(len(labels), labels, 3000))


def test_a_short_budget_keeps_rare_classes_whole():
    labels = np.repeat([0, 1, 2], [2000, 5, 5])
    assert np.bincount(labels[affordable_images(2010, labels, 100)]).tolist() == [90, 5, 5]


def test_rare_classes_are_repeated_by_the_root_of_their_rarity():
    labels = np.repeat([0, 1, 2], [900, 100, 1])
    assert np.bincount(labels[balanced(np.arange(1001), labels)]).tolist() == [900, 300, 8]
