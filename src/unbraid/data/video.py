"""Reading clips, a frame at a time."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeGuard

from PIL import Image

from unbraid.data.decoding.formats import Unreadable, check_size
from unbraid.extras import require_extra
from unbraid.files import AnyPath, as_path

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
_USUAL_RATE = Fraction(25)


@dataclass(frozen=True)
class Frame:
    seconds: Fraction
    """Since the first frame."""
    decoded: Any

    def picture(self, least_side: int | None = None) -> Image.Image:
        """Upright, with square pixels, and no larger than `least_side` needs."""
        frame, stretch = self.decoded
        width, height = frame.width * stretch, frame.height
        scale = min((least_side or max(width, height)) / min(width, height), 1)
        size = {"width": max(round(width * scale), 1), "height": max(round(height * scale), 1)}
        pixels = frame.to_ndarray(format="rgb24", interpolation="AREA", **size)
        return Image.fromarray(pixels).rotate(frame.rotation, expand=True)


def is_clip(given: object) -> TypeGuard[AnyPath]:
    named = isinstance(given, str | os.PathLike) and as_path(given)
    return bool(named and named.suffix.lower() in VIDEO_SUFFIXES and not named.is_dir())


class Clip:
    """Raises Unreadable for a fault of the file, also part of the way through it."""

    def __init__(self, path: Path) -> None:
        require_extra("video")
        self.path = path
        with self._opened() as (_, stream):
            self.rate: Fraction = stream.average_rate or stream.guessed_rate or _USUAL_RATE
            self.length: int | None = stream.frames or None
            """In frames, if the file says."""

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        import av

        try:
            # As a stream, and with no protocols, so that a playlist cannot name other places.
            options = {"protocol_whitelist": "none"}
            with self.path.open("rb") as file, av.open(file, "r", options=options) as container:
                if not container.streams.video:
                    raise Unreadable("it holds no video")
                stream = container.streams.video[0]
                check_size(stream.width or 1, stream.height or 1)
                yield container, stream
        except (av.FFmpegError, OSError) as error:
            if not self.path.is_file():
                raise Unreadable("there is no such file") from error
            fault = f"it is damaged or incomplete ({error.strerror})"
            raise Unreadable(fault if self.path.stat().st_size else "it is empty") from error

    def count(self) -> int:
        """About how many frames there are, without decoding them."""
        with self._opened() as (container, stream):
            return sum(p.size > 0 and not p.is_discard for p in container.demux(stream))

    def frames(self) -> Generator[Frame, None, None]:
        with self._opened() as (container, stream):
            stretch, count, packets = float(stream.sample_aspect_ratio or 1), 0, 0
            first, last = None, Fraction(-1)
            for packet in container.demux(stream):
                packets += packet.size > 0
                for frame in packet.decode():
                    stamp = count / self.rate if frame.pts is None else frame.pts * stream.time_base
                    first = stamp if first is None else first
                    last = stamp - first if stamp - first > last else last + 1 / self.rate
                    count += 1
                    yield Frame(last, (frame, stretch))
            if not count:
                raise Unreadable("it holds no frames")
            # An AVI counts frames that it only repeats.
            if packets < 0.9 * stream.frames and container.format.name != "avi":
                raise Unreadable(f"it is incomplete, with {packets:,} of {stream.frames:,} frames")
