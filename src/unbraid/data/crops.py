"""Replacing a pack's images by crops from their originals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from unbraid.data.boxes import Box
from unbraid.data.cache.pack import Pack, Row, pack_files
from unbraid.data.imageset import JoinedPixels, Pixels
from unbraid.data.sources.files import File


@dataclass
class Crops:
    """By the files' numbers. A file that is not named is used as it is framed."""

    boxes: dict[int, Box] = field(default_factory=dict)
    refused: dict[int, str] = field(default_factory=dict)
    """Why a file is left out."""
    notes: list[str] = field(default_factory=list)


Cropper = Callable[[Sequence[File], Pack], Crops]
"""Decides from the files and their pack."""


def photos_in(pack: Pack) -> dict[int, int]:
    """Each file's row, unless it is an array or holds several images: those are never cropped."""
    return {row.file: place for place, row in enumerate(pack.rows) if row.photo}


def cropped(files: Sequence[File], pack: Pack, crops: Crops, cache_small: bool) -> Pack:
    """Every row keeps its place, also that of a file which is left out."""
    pack = replace(pack, faults=pack.faults | crops.refused, notes=pack.notes + crops.notes)
    if not crops.boxes:
        return pack
    numbers, places, rows = sorted(crops.boxes), photos_in(pack), list(pack.rows)
    originals = [rows[places[number]] for number in numbers]
    cuts = [_cut(crops.boxes[row.file], row) for row in originals]
    new = pack_files([files[number] for number in numbers], pack.framing, cache_small, cuts)
    sources = np.arange(len(rows))
    for place, row in enumerate(new.rows):
        own = places[numbers[row.file]]
        rows[own], sources[own] = rows[own]._replace(hash=row.hash), len(rows) + place
    faults = pack.faults | {numbers[index]: fault for index, fault in new.faults.items()}
    pixels = _Chosen(JoinedPixels(pack.pixels, new.pixels), sources)
    return replace(pack, pixels=pixels, rows=rows, faults=faults)


def _cut(box: Box, row: Row) -> Box:
    """In shares of the shorter side, which holds for a draft of the picture too."""
    return box.scaled(1 / min(row.width, row.height))


class _Chosen:
    def __init__(self, pixels: Pixels, sources: NDArray[np.int64]) -> None:
        self.pixels, self.sources = pixels, sources
        self.shape = (len(sources), *pixels.shape[1:])

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        return self.pixels[self.sources[rows]]
