"""Writing clips, a frame at a time."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, count, pairwise
from pathlib import Path

from PIL import GifImagePlugin, Image

from unbraid.files import ALTERED, atomic_write

CLIP_SUFFIXES = (".mp4", ".gif")
_TICK = Fraction(1, 90_000)
_SHORTEST_GIF_FRAME = 2  # Hundredths of a second. Viewers slow down anything shorter.

Timed = tuple[Fraction, Image.Image]
"""A picture, and the second at which it appears."""


def save_clip(frames: Iterable[Timed], rate: Fraction, path: Path) -> int:
    """Returns how many frames there were."""
    frames, counter = iter(frames), count()
    first = next(frames)
    counted = (frame for frame, _ in zip(chain([first], frames), counter, strict=False))
    write = _write_gif if path.suffix.lower() == ".gif" else _write_mp4
    with atomic_write(path) as partial:
        write(counted, first[1], rate, partial)
    return next(counter)


def _write_mp4(frames: Iterator[Timed], first: Image.Image, rate: Fraction, path: Path) -> None:
    import av

    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        container.metadata["comment"] = ALTERED
        stream = container.add_stream("libx264", rate, {"crf": "18", "preset": "veryfast"})
        # Players need 4:2:0, and so even sides: an odd last row or column is dropped.
        stream.width, stream.height = (max(side - side % 2, 2) for side in first.size)
        stream.pix_fmt, context = "yuv420p", stream.codec_context
        context.time_base = _TICK
        context.colorspace, context.color_primaries, context.color_trc = 6, 1, 13  # 601, and sRGB.
        for seconds, picture in frames:
            frame = av.VideoFrame.from_image(picture.crop((0, 0, stream.width, stream.height)))
            frame.pts, frame.time_base = round(seconds / _TICK), _TICK
            for packet in stream.encode(frame):
                container.mux(packet)
        container.mux(stream.encode())


def _write_gif(frames: Iterator[Timed], first: Image.Image, rate: Fraction, path: Path) -> None:
    """Pillow's `save` would hold all frames. One palette for all keeps the colours still."""
    palette, shown = first.quantize(256), 0
    header = {"loop": 0, "comment": ALTERED, "optimize": False}
    with path.open("wb") as file:
        file.writelines(GifImagePlugin.getheader(palette.copy(), info=header)[0])
        for (seconds, picture), after in pairwise(chain(frames, [None])):  # type: ignore[misc]
            until = round(100 * (after[0] if after else seconds + 1 / rate))
            if until - shown >= _SHORTEST_GIF_FRAME or after is None:
                frame = picture.quantize(palette=palette, dither=Image.Dither.NONE)
                length = max(until - shown, _SHORTEST_GIF_FRAME)
                file.writelines(GifImagePlugin.getdata(frame, duration=10 * length))
                shown += length
        file.write(b";")
