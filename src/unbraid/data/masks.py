"""Segmentation masks that lie beside their photos, or in a twin folder.

A name is not enough, since masks/ may be a class. Files are masks only if they are named like
masks, have photos of their own names, and look like masks where those photos do not.
"""

import io
import posixpath
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image

from unbraid.data.labels.folders import without_wrappers
from unbraid.data.sources.files import File

_MASK = re.compile(
    r"(seg)?(mask|map)s?|seg(s|m|ment\w*)?|trimaps?|mattes?|alphas?|gt(fine|coarse)?|(ground)?truths?"
    r"|label(s|ids)?|ann(os?|otations?)?|parsing|silhouettes?|semantic|instances?|manual"
)
_PHOTO = re.compile(r"images?|imgs?|photos?|rgb|sat|input|raw|orig(inal)?|training")
_WORD = re.compile(r"\d+|[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")
_SAMPLES = 5

Words = tuple[str, ...]


def find_masks(files: Sequence[File]) -> set[str]:
    """The names of the masks among image files."""
    paths = [posixpath.splitext(name) for name in without_wrappers([file.name for file in files])]
    stems = {stem for stem, suffix in paths if suffix.lower() != ".png"}
    folder_marks = cache(lambda folder: _marks(_words(folder)))
    kinds: dict[Words, list[tuple[Words, File]]] = {}
    by_key: dict[Words, dict[Words, File]] = {}
    for file, (stem, suffix) in zip(files, paths, strict=True):
        folder, _, name = stem.rpartition("/")
        words = _words(name)
        # One program wrote all the masks of a kind, so a few of them speak for the rest.
        kind = (*folder_marks(folder), *_marks(words))
        if kind or (suffix.lower() == ".png" and stem in stems):
            kind = (*kind, suffix)
        key = tuple(word for word in words if not (_MASK.fullmatch(word) or _PHOTO.fullmatch(word)))
        kinds.setdefault(kind, []).append((key, file))
        by_key.setdefault(key, {}).setdefault(kind, file)

    def photo_of(key: Words, kind: Words) -> File | None:
        """A mask's name may go on, as 00012_l_eye.png does from 12.jpg."""
        for length in range(len(key), 0 if key else -1, -1):
            if others := by_key.get(key[:length], {}).keys() - {kind}:
                return by_key[key[:length]][min(others, key=lambda other: (len(other), other))]
        return None

    masks = set()
    for kind, members in kinds.items():
        pairs = [(file, photo) for key, file in members if kind and (photo := photo_of(key, kind))]
        if 2 * len(pairs) >= len(members):
            some = pairs[:: len(pairs) // _SAMPLES + 1]
            votes = [_is_mask_of(mask, photo) for mask, photo in some]
            if 2 * sum(votes) > len(votes):
                masks |= {file.name for _, file in members}
    return masks


def _words(text: str) -> Words:
    return tuple(
        word.lower().lstrip("0") for word in _WORD.findall(text.removesuffix("leftImg8bit"))
    )


def _marks(words: Words) -> Words:
    return tuple(filter(_MASK.fullmatch, words))


def _is_mask_of(mask: File, photo: File) -> bool:
    flat, colours = _flatness(mask)
    also_flat, more_colours = _flatness(photo)  # As a render or a drawing is.
    return flat and (not also_flat or more_colours >= 4 * colours)


def _flatness(file: File) -> tuple[bool, int]:
    """Whether it is a few colours, but for soft or compressed edges, and how many it has in all."""
    try:
        with Image.open(io.BytesIO(file.read())) as image:
            small = image.resize((64, 64), Image.Resampling.NEAREST)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False, 0
    pixels = np.asarray(small).reshape(64 * 64, -1)
    colours, counts = np.unique(pixels, axis=0, return_counts=True)
    if len(colours) <= 32 or pixels.dtype != np.uint8:
        return len(colours) <= 32, len(colours)
    subject = pixels[np.abs(pixels - colours[counts.argmax()].astype(int)).max(axis=1) > 24]
    commonest = np.sort(np.unique(subject, axis=0, return_counts=True)[1])[-8:].sum()
    stark = ((subject < 24) | (subject > 231)).all(axis=1).sum()
    return bool(max(commonest, stark) > 0.6 * len(subject)), len(colours)
