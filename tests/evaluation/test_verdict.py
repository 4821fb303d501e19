import json
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from metrics.stand_ins import AZIMUTHS, Constant, Copier, StandIn, chairs, image_set, noise

import unbraid
from unbraid.codes import Codes
from unbraid.evaluation.metrics.score import Score
from unbraid.evaluation.verdict import is_worse, judge
from unbraid.evaluation.verdict.rules import Case, failures

COUNT, VIEWS = 16, len(AZIMUTHS)


@cache
def everything():
    return chairs(count=COUNT)


def split(rows):
    """The unseen and the trained chairs."""
    rest = np.setdiff1d(np.arange(len(everything())), rows)
    return everything().subset(rows), everything().subset(rest)


def whole_classes():
    return split(np.arange(4 * VIEWS))


class Knowing(StandIn):
    """Recognises every chair and pose, and draws them as `change` leaves them."""

    def __init__(self, change=lambda pictures, rows: pictures):
        self.known, self.change = everything().images(range(len(everything()))), change

    def encode(self, images):
        rows = torch.cdist(images.flatten(1), self.known.flatten(1)).argmin(dim=1)
        return Codes(torch.eye(VIEWS)[rows % VIEWS], label=torch.eye(COUNT)[rows // VIEWS])

    def decode(self, codes):
        rows = codes.label.argmax(dim=1) * VIEWS + codes.content.argmax(dim=1)
        return self.change(self.known[rows], rows)


def static(pictures, rows):
    return torch.rand(pictures.shape, generator=torch.Generator().manual_seed(0))


class Garbling(Knowing):
    """Reconstructs perfectly, and translates into noise."""

    def translate(self, content, style, **options):
        return static(super().translate(content, style, **options), None)


class Misreading(Knowing):
    """Reads the wrong chair from every translation, though not from real images."""

    def read(self, images):
        read = super().read(images)
        if isinstance(images, torch.Tensor) and getattr(images, "drawn_from", None):
            return replace(read, codes=read.codes.replace(label=images.drawn_from.codes.label))
        return read

    def translate(self, content, style, **options):
        made = super().translate(content, style, **options)
        made.drawn_from = self.read(content)
        return made


def by_heart(pictures, rows):
    return torch.where((rows < 4 * VIEWS).view(-1, 1, 1, 1), static(pictures, rows), pictures)


def darker(by, first=0, last=COUNT * VIEWS):
    """A model whose error is `by` on those rows, and 0.015 on the others."""

    def change(pictures, rows):
        chosen = ((rows >= first) & (rows < last)).view(-1, 1, 1, 1)
        return pictures - torch.where(chosen, by, 0.015)

    return Knowing(change)


def test_a_sound_model_is_good_and_its_errors_are_nil():
    verdict = judge(Knowing(), *whole_classes())
    assert verdict.grade == "good"
    for name in ("reconstruction_l1", "error_ratio", "transfer_to_copy", "transfer_to_median"):
        assert verdict.scores[name].value == 0
    assert verdict.lines()[0] == "Verdict: good."
    assert "never saw" in verdict.lines()[-1]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Constant, "no better than their median"),
        (lambda: Constant(float("nan")), "not finite"),
        (lambda: Copier("content"), "style image is ignored"),
        (lambda: Copier("style"), "content code is ignored"),
        (lambda: Knowing(static), "no better than their median"),
        (lambda: Knowing(by_heart), "by heart"),
        (Garbling, "do not look like the data"),
        (Misreading, "below chance"),
    ],
)
def test_a_useless_model_fails_for_its_own_cause(model, words):
    verdict = judge(model(), *whole_classes())
    assert verdict.grade == "failed"
    assert words in verdict.reasons[0]
    assert json.loads(json.dumps(verdict.to_dict(), allow_nan=False))["grade"] == "failed"


@pytest.mark.parametrize(
    ("measured", "words"),
    [
        ((0.58, 0.57, 0.36, 0.39, 1.24, 0.22), None),  # Blurred cats.
        ((0.73, 0.78, 0.23, 0.20, 1.03, 0.65), None),  # Sharp, inexact animals.
        ((0.72, 0.67, 0.24, 0.26, 0.99, 0.24), "only smudges"),
        ((0.78, 0.14, 0.28, 0.85, 1.01, 0.63), "by heart"),
    ],
)
def test_scores_like_those_of_photographs_fall_on_the_right_side(measured, words):
    names = ["error_ratio", "error_ratio_trained", "outline_match", "outline_match_trained"]
    values = dict(zip([*names, "realism", "detail"], measured, strict=True))
    values |= {"content_effect": 0.4, "style_effect": 0.7}
    scores = {name: Score(value, None, None, 48) for name, value in values.items()}
    reasons = failures(Case(scores, 32, everything(), False, ("content", "style")))
    assert words in reasons[0] if words else not reasons


def test_a_blurred_model_is_rough():
    def blurred(pictures, rows):
        return torch.nn.functional.avg_pool2d(pictures, 5, 1, 2, count_include_pad=False)

    verdict = judge(Knowing(blurred), *whole_classes())
    assert verdict.grade == "rough"
    assert "blurred" in " ".join(verdict.reasons)


@pytest.mark.parametrize("rows", [[3], [0, 1, 2], [0, 9, 18, 27, 36]])
@pytest.mark.parametrize("dropped", [(), ("poses",), ("poses", "labels")])
def test_a_handful_of_unseen_images_tells_sound_from_useless(rows, dropped):
    sets = [replace(images, **dict.fromkeys(dropped)) for images in split(rows)]
    assert judge(Knowing(), *sets).grade == "rough"
    assert judge(Copier("content"), *sets).grade == "failed"


def test_classes_are_matched_by_name_not_by_number():
    unseen, trained = split([0, 9, 18, 27, 36])
    turned = replace(trained, classes=trained.classes[::-1], labels=COUNT - 1 - trained.labels)
    assert judge(Knowing(), unseen, turned).scores["transfer_to_copy"].value == 0


def test_without_unseen_images_a_model_is_rough_at_best():
    verdict = judge(Knowing(), None, everything())
    assert verdict.grade == "rough"
    assert "On training images" in verdict.lines()[-1]
    few = replace(everything().subset(range(40)), poses=None)
    assert "Nothing shows" in judge(Knowing(), None, few).reasons[0]


def test_shuffled_labels_fail_a_model_that_depends_on_them():
    unseen, trained = whole_classes()
    shuffled = replace(trained, labels=np.random.default_rng(0).permutation(trained.labels))
    verdict = judge(Knowing(), unseen, shuffled)
    assert verdict.grade == "failed"
    assert "labels seem to mean nothing" in verdict.reasons[0]


@pytest.mark.parametrize(
    ("images", "words"),
    [
        (noise(40, 32), "no layout in common"),
        (noise(2, 8), "Add images"),
        (noise(1, 32).repeat(3, axis=0), "all the same"),
    ],
)
def test_hopeless_data_is_named_as_the_cause(images, words):
    verdict = judge(Constant(size=images.shape[1]), None, image_set(images))
    assert verdict.grade == "failed"
    assert words in verdict.reasons[0]


@pytest.mark.parametrize("method", ["lord", "kin", "overlord"])
def test_a_real_model_of_sixteen_steps_fails_the_same_way_twice(trained, method):
    model = unbraid.load(trained(method), "cpu")
    data = model.dataset()
    verdict = judge(model, data.aside, data.train)
    assert verdict.grade == "failed"
    assert verdict == judge(model.translator, data.aside, data.train)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (lambda: darker(0.018), "on training images rose from 0.0150 to 0.0180"),
        (lambda: darker(0.018, last=4 * VIEWS), "on unseen images rose from 0.0150 to 0.0180"),
        (Garbling, "transfer error on training images rose"),
        (Misreading, "now fails the verdict"),
        (lambda: Constant(float("nan")), "not finite"),
    ],
)
def test_a_harmed_model_is_worse(new, words):
    assert words in is_worse(new(), darker(0.015), *whole_classes())


@pytest.mark.parametrize("error", [0.01, 0.015, 0.0152])
def test_an_improvement_or_rounding_is_not_worse(error):
    assert is_worse(darker(error), darker(0.015), None, everything()) is None


def test_nothing_is_worse_than_a_diverged_model():
    assert is_worse(Constant(), Constant(float("nan")), *whole_classes()) is None


def test_the_verdict_does_not_wait_for_scikit_learn():
    program = "import sys, unbraid.evaluation.verdict; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
