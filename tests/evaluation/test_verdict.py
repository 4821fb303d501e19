import subprocess
import sys

import pytest
from metrics.stand_ins import Constant, Copier, Oracle, chairs, image_set, noise

from unbraid.evaluation.verdict import verdict


def test_a_sound_model_is_called_sound():
    lines = verdict(Oracle(), chairs())
    assert ": 0.000 (L1" in lines[0]
    assert lines[-1] == "No code is collapsed or ignored."


@pytest.mark.parametrize(
    ("model", "images", "words"),
    [
        (Constant(), chairs(), "The content code has collapsed"),
        (Constant(), chairs(), "no better than one fixed image"),
        (Copier("content"), image_set(noise(2)), "The style code is ignored"),
        (Constant(float("nan")), chairs(), "not finite"),
        (Oracle(), chairs(count=1), "one class, so the label code cannot be judged"),
        (Copier("content"), image_set(noise(1).repeat(3, axis=0)), "all the same"),
        (Copier("content"), image_set(noise(1)), "too few"),
    ],
)
def test_what_is_wrong_is_said_in_plain_words(model, images, words):
    assert words in " ".join(verdict(model, images))


def test_the_verdict_does_not_wait_for_scikit_learn():
    program = "import sys, unbraid.evaluation.verdict; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
