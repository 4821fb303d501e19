"""The limit on a picture, and what to tell someone whose file cannot be read."""

import re
import threading
from contextlib import AbstractContextManager, nullcontext
from pathlib import PurePosixPath
from typing import NamedTuple

from unbraid.errors import UnbraidError

MAX_PIXELS = 250_000_000
TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
HEAD_BYTES = 512
TIFF_START = rb"II[*+]\0|MM\0[*+]"
_LARGE_PIXELS = 30_000_000
_one_large_picture = threading.Lock()


class Unreadable(UnbraidError):
    """A file that cannot be used. The message is the reason, to follow the file's name."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(TOO_LARGE)


def room_for(pixels: int) -> AbstractContextManager[object]:
    """Threads take turns with large pictures, which bounds their memory."""
    return _one_large_picture if pixels > _LARGE_PIXELS else nullcontext()


class _Kind(NamedTuple):
    title: str
    start: bytes | None
    """A pattern for its first bytes."""
    suffixes: str
    remedy: str = "is not supported; convert it to PNG, JPEG or TIFF"


_AS_DATA = "is not opened here; name it as the data, unpacked from any archive"
_UNUSUAL = "file is damaged, or of a rare kind; save it again from a viewer"
_KINDS = (
    _Kind("the AVIF", rb".{4}ftyp.{0,32}avi[fs]", "", _UNUSUAL),
    _Kind(
        "HEIC",
        rb".{4}ftyp(hei|hev|mif1|msf1)",
        "heic heif hif",
        "needs an extra: pip install 'unbraid[heic]'",
    ),
    _Kind(
        "camera RAW",
        rb"II\*\0.{4}CR|.{4}ftypcrx|FUJIFILM|IIR[OS]|IIU\0",
        "dng cr2 cr3 nef nrw arw raf orf rw2 pef srw",
        "is not supported; export it as JPEG or TIFF",
    ),
    _Kind("JPEG XL", rb"\xff\x0a|\0\0\0\x0cJXL ", "jxl"),
    _Kind("JPEG XR", rb"II\xbc", "jxr wdp"),
    _Kind("Photoshop PSD", rb"8BPS", "psd psb"),
    _Kind("GIMP XCF", rb"gimp xcf", "xcf"),
    _Kind("OpenEXR", rb"v/1\x01", "exr"),
    _Kind("Radiance HDR", rb"#\?(RADIANCE|RGBE)", "hdr"),
    _Kind("DICOM", rb".{128}DICM", "dcm dicom"),
    _Kind("NIfTI", rb".{344}n[i+]1\0", "nii"),
    _Kind("FITS", rb"SIMPLE  =", "fits fit"),
    _Kind("SVG", rb"\s*<.*<svg|\s*<svg", "svg svgz"),
    _Kind("PDF", rb"%PDF", "pdf"),
    _Kind("PostScript EPS", rb"%!PS|\xc5\xd0\xd3\xc6", "eps ps"),
    _Kind("ICO", rb"\0\0\x01\0[^\0]\0", "ico"),
    _Kind("ICNS", rb"icns", "icns"),
    _Kind("QOI", rb"qoif", "qoi"),
    _Kind("DDS", rb"DDS ", "dds"),
    _Kind("PCX", rb"\x0a[\0\x02\x03\x05]\x01", "pcx"),
    _Kind("SGI", rb"\x01\xda", "sgi"),
    _Kind("TGA", None, "tga"),
    _Kind(
        "video",
        rb".{4}ftyp|\x1aE\xdf\xa3|RIFF.{4}AVI ",
        "mp4 m4v mov mkv webm avi",
        "is read only when it is named, or in a folder without pictures",
    ),
    _Kind("Parquet", rb"PAR1", "parquet pq", _AS_DATA),
    _Kind("a NumPy array", rb"\x93NUMPY", "npy npz", _AS_DATA),
    _Kind("HDF5", rb"\x89HDF", "h5 hdf5", _AS_DATA),
    _Kind("an archive", rb"PK\x03\x04|.{257}ustar", "zip tar tgz", _AS_DATA),
    _Kind("a 7z or RAR archive", rb"7z\xbc\xaf|Rar!", "7z rar", "is not supported; unpack it"),
    _Kind("the JPEG", rb"\xff\xd8\xff", "", _UNUSUAL),
    _Kind("the PNG", rb"\x89PNG", "", _UNUSUAL),
    _Kind("the TIFF", TIFF_START, "", _UNUSUAL),
)
_BY_SUFFIX = {f".{suffix}": kind for kind in _KINDS for suffix in kind.suffixes.split()}


def why_unread(name: str, head: bytes = b"") -> str | None:
    """The format and the remedy, if a file's first bytes or its name tell what it is."""
    by_content = (kind for kind in _KINDS if kind.start and re.match(kind.start, head, re.DOTALL))
    kind = next(by_content, None) or _BY_SUFFIX.get(PurePosixPath(name).suffix.lower())
    return f"{kind.title} {kind.remedy}" if kind else None
