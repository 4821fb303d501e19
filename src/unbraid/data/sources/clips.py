"""A clip as a container of images, all of one class."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path

from PIL import Image

from unbraid.data.sources.files import File, LastOpened, Listing, check_rows
from unbraid.data.video import Clip, Frame

_GAP = Fraction(1, 6)
"""Seconds between the frames that are used. Those between them hardly differ."""


class _Reel:
    """Goes forward through a clip, and starts again only for an earlier frame."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        self._rewind()

    def _rewind(self) -> None:
        self.frames = self.clip.frames()
        self.number, self.last = 0, next(self.frames)

    def frame(self, number: int) -> Frame:
        """Or the last one, since a clip may have a few less than it has packets."""
        if number < self.number:
            self.frames.close()
            self._rewind()
        for _ in range(self.number, number):
            self.last = next(self.frames, self.last)
        self.number = number
        return self.last


def list_clip(path: Path, opened: LastOpened) -> Listing:
    clip, listing = Clip(path), Listing()

    @contextmanager
    def opener() -> Iterator[_Reel]:
        reel = _Reel(clip)
        try:
            yield reel
        finally:
            reel.frames.close()

    def read(number: int) -> Image.Image:
        return opened.get(opener).frame(number).picture()

    numbers = range(0, clip.count(), max(round(clip.rate * _GAP), 1))
    check_rows(len(numbers))
    listing.files = [File(f"{n:06d}", 1, "", partial(read, n), is_image=True) for n in numbers]
    return listing
