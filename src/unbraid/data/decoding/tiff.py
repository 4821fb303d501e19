"""The TIFF files that Pillow misreads: deep, planar, or with bands that are not colour or alpha."""

import math
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbraid.data.decoding.formats import Unreadable, check_size, room_for
from unbraid.data.decoding.levels import Samples
from unbraid.data.decoding.pillow import open_picture, sixteen_bits

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_PREMULTIPLIED, _ALPHA = 1, 2


class Tiff(NamedTuple):
    samples: Samples
    orientation: int
    profile: bytes | None


def read_tiff(stream: IO[bytes]) -> Tiff | None:
    """The first page, or None if it is of a kind that Pillow reads well."""
    import tifffile  # Slow to import, and most data has no TIFF.

    stream.seek(0)
    with tifffile.TiffFile(stream, name="picture") as file:
        page = file.pages.first
        bands = page.samplesperpixel
        check_size(page.imagewidth, page.imagelength * page.imagedepth * math.ceil(bands / 4))
        colours = 3 if page.photometric == _RGB else 1
        extras = list(page.extrasamples)
        alpha = next((kind for kind in extras if kind in (_PREMULTIPLIED, _ALPHA)), None)
        plain = bands == colours + bool(alpha) and (bands == 1 or page.planarconfig == 1)
        if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or (
            page.dtype in (np.uint8, np.bool_) and plain
        ):
            return None
        orientation = page.tags.valueof("Orientation", 1)
        values = _through_tifffile(page, tifffile.TIFF)
        if values is None:
            values, orientation = _through_pillow(stream, page, plain), 1
        opacity = values[..., bands - len(extras) + extras.index(alpha)] if alpha else None
        # GDAL calls the bands of a deep colour picture grey.
        colours = 3 if bands - bool(alpha) >= 3 else 1
        inverted = page.photometric == _WHITE_IS_ZERO
        samples = Samples(values[..., :colours], opacity, alpha == _PREMULTIPLIED, inverted)
        return Tiff(samples, orientation, page.tags.valueof("InterColorProfile"))


def _through_tifffile(page: Any, codecs: Any) -> NDArray[Any] | None:
    """H x W x bands, or None if that needs the extra's codecs."""
    if page.compression in codecs.DECOMPRESSORS and page.predictor in codecs.UNPREDICTORS:
        with suppress(ImportError, NotImplementedError), room_for(page.size):
            # Its axes are separate bands, depth, height, width and interleaved bands.
            stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]
            return np.moveaxis(stored, 0, 2).reshape(*stored.shape[1:3], -1)
    return None


def _through_pillow(stream: IO[bytes], page: Any, plain: bool) -> NDArray[Any]:
    """Upright values. Pillow has LZW and other codecs for which tifffile needs the extra."""
    with suppress(Unreadable, OSError):
        image = open_picture(stream)
        # It swaps the bytes of other big-endian types twice.
        if page.samplesperpixel == 1 and (page.parent.byteorder == "<" or page.dtype == np.uint16):
            return np.asarray(image).astype(page.dtype)[..., None]
        if page.dtype == np.uint8 and page.photometric == _RGB:
            return np.asarray(image)
        if page.dtype == np.uint16 and plain:
            return sixteen_bits(stream, image.mode, "=")
    raise Unreadable(
        f"this TIFF's compression ({getattr(page.compression, 'name', page.compression)}) "
        "needs an extra: pip install 'unbraid[tiff]'"
    )
