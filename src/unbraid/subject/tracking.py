"""Following a subject through a clip, with a box that does not tremble."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple
from itertools import islice
from typing import TypeVar

from PIL import Image

from unbraid.data.boxes import Box
from unbraid.subject.finder import LEAST_SCORE, Finder

T = TypeVar("T")
_STILL = 0.85
"""A box that overlaps the last one by this much is only the search's noise."""


def track(
    finder: Finder, frames: Iterable[T], picture: Callable[[T], Image.Image], every: int
) -> Iterator[tuple[T, Box | None]]:
    """Each frame with its subject's box. It looks once in `every` frames, and glides between."""
    frames, last, count = iter(frames), None, 1
    while run := list(islice(frames, count)):
        box, count = _look(finder, picture(run[-1]), last), every
        for number, frame in enumerate(run, 1):
            if box is not None and last is not None and box.overlap(last) > 0:
                ends = zip(astuple(last), astuple(box), strict=True)
                yield frame, Box(*(old + (new - old) * number / len(run) for old, new in ends))
            else:  # It came or went somewhere in this run, so only the last frame is sure.
                yield frame, box if number == len(run) else None
        last = box


def _look(finder: Finder, picture: Image.Image, last: Box | None) -> Box | None:
    if last is None:
        found = finder.find(picture)
        return None if found is None else found.box
    near = finder.look_closer(picture, last, 1.5)
    if near.score < LEAST_SCORE:
        return _look(finder, picture, None)
    # The tilt is part of the motion, so the box keeps the one that it began with.
    box = Box(near.box.x, near.box.y, near.box.width, near.box.height, last.tilt)
    return last if box.overlap(last) > _STILL else box
