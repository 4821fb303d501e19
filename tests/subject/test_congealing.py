"""Crops of a rigid subject are aligned to the pixel."""

import numpy as np
from PIL import Image
from skimage import data

from unbraid import Box
from unbraid.subject.congealing import learn_lines, on_lines


def jittered(count):
    errors = np.random.default_rng(0).uniform(-1, 1, (count, 3)) * (4, 4, 6)
    return [Box(225 + x, 120 + y, 150 + side, 150 + side) for x, y, side in errors]


def test_boxes_that_are_a_little_off_come_together():
    picture, boxes = Image.fromarray(data.astronaut()), jittered(24)
    lines = learn_lines([(picture, box) for box in boxes[:16]])
    moved = [on_lines(picture, box, lines) for box in boxes[16:]]
    before, after = (np.std([(b.x, b.y, b.side) for b in some], 0) for some in (boxes[16:], moved))
    assert (after < before / 2).all()


def test_crops_with_no_lines_in_common_are_left_alone():
    noise = np.random.default_rng(0).integers(256, size=(32, 60, 75, 3), dtype=np.uint8)
    pictures = [Image.fromarray(pixels).resize((375, 300)) for pixels in noise]
    assert learn_lines(list(zip(pictures, jittered(32), strict=True))) is None
