"""The crops that a run made of its photos, by which it opens the very same images again."""

import posixpath
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unbraid.data.cache.pack import Pack
from unbraid.data.crops import Cropper, Crops, photos_in
from unbraid.data.sources.files import File
from unbraid.model.subject import SUBJECT
from unbraid.storage import read_tensors
from unbraid.subject.locator import as_crops, from_json


def photo_keys(files: Sequence[File], pack: Pack) -> dict[int, str]:
    """For each photo's file, a key that survives copying and moving."""
    return {
        number: f"{pack.rows[row].hash} "
        + unicodedata.normalize("NFC", posixpath.basename(files[number].name))
        for number, row in photos_in(pack).items()
    }


def recorded_cropper(locations: Mapping[str, Any]) -> Cropper:
    """A photo that was not recorded stays whole, and so changes the data's fingerprint."""

    def crop(files: Sequence[File], pack: Pack) -> Crops:
        keys = photo_keys(files, pack).items() if locations else ()
        found = {number: from_json(locations[key]) for number, key in keys if key in locations}
        crops = as_crops(files, found)
        if crops.boxes:
            crops.notes[:0] = [
                f"The photos are not framed alike, so {len(crops.boxes):,} of them were cropped to "
                "their subject. `unbraid inspect` shows the crops, and --no-find keeps the framing."
            ]
        return crops

    return crop


def recorded_locations(run: Path) -> dict[str, Any]:
    return read_tensors(run / SUBJECT)[1]["locations"] if (run / SUBJECT).exists() else {}
