"""Learning a set's subject, and whether its images are already framed on it."""

import hashlib
import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from unbraid.data.boxes import Box
from unbraid.data.cache import store
from unbraid.data.cache.pack import Pack, Row, in_parallel, pack_key
from unbraid.data.decode import Original, read_photo
from unbraid.data.framing import Framing
from unbraid.data.imageset import to_float
from unbraid.data.sources.files import File
from unbraid.data.sources.subimages import read_views
from unbraid.errors import UnbraidError
from unbraid.sizes import aspect_of, size_of
from unbraid.storage import read_tensors, write_tensors
from unbraid.subject.discovery import PHOTOS, first_boxes, refined_templates
from unbraid.subject.features import PatchFeatures
from unbraid.subject.templates import EXAMPLES, Templates, learn_templates

FEWEST_PHOTOS = 6
_VERSION = 9  # Raise this whenever the same files would give other templates.
_THUMBNAIL, _EXAMPLE_SIDE, _PHOTO_SIDE = 160, 196, 480


def learn_subject(
    extractor: Callable[[], PatchFeatures],
    files: Sequence[File],
    pack: Pack,
    framed_as: Framing,
    align: bool | None,
) -> Templates:
    """Of the uncropped photos if they need aligning, which None leaves to them. Otherwise of the
    images as `framed_as` frames them."""
    shapes = aspect_of(pack.framing.size), aspect_of(framed_as.size)
    recipe = (
        "subject",
        _VERSION,
        pack_key(files, framed_as.model_copy(update={"size": 8})),
        shapes,
        align,
    )
    with store.entry(hashlib.blake2b(ascii(recipe).encode(), digest_size=16).hexdigest()) as path:
        with suppress(UnbraidError):  # Missing or damaged.
            return Templates.of(*read_tensors(path))
        rows = _sample([row for row in pack.rows if not row.ours] or pack.rows)
        templates = (
            None
            if align is False
            else _of_photos(extractor(), files, rows, pack.framing, bool(align))
        )
        if templates is None:
            templates = learn_templates(extractor(), _examples(files, rows, framed_as))
            templates = replace(templates, aspect=aspect_of(framed_as.size))
        write_tensors(path, templates.tensors(), **templates.facts())
    return templates


def _sample(rows: Sequence[Row]) -> list[Row]:
    """By the pixels' hashes, so that no name or order of the files changes it."""
    return sorted({row.hash: row for row in rows}.values(), key=lambda row: row.hash)[:EXAMPLES]


def _examples(files: Sequence[File], rows: Sequence[Row], framing: Framing) -> torch.Tensor:
    """From the originals, which may be sharper than the model's images."""
    stretch = math.sqrt(aspect_of(framing.size))
    size = size_of(round(_EXAMPLE_SIDE * stretch), round(_EXAMPLE_SIDE / stretch))
    large, numbers = framing.model_copy(update={"size": size}), sorted({row.file for row in rows})

    def read(index: int, source: Original) -> list[np.ndarray]:
        parts = {row.part for row in rows if row.file == numbers[index]}
        return [
            view.pixels
            for view in read_views(files[numbers[index]].name, source, large, parts=parts)
        ]

    with closing(in_parallel([files[number] for number in numbers], read)) as results:
        pixels = np.stack([image for result in results for image in result.result()])
    return to_float(torch.from_numpy(pixels))


def _of_photos(
    extract: PatchFeatures,
    files: Sequence[File],
    rows: Sequence[Row],
    framing: Framing,
    insist: bool,
) -> Templates | None:
    photos = sorted((row for row in rows if row.photo), key=lambda row: row.hash)[:PHOTOS]
    if len(photos) < FEWEST_PHOTOS and insist:
        raise UnbraidError(
            f"At least {FEWEST_PHOTOS} different photos are needed to learn what their subject is, "
            f"and there are {len(photos)}."
        )
    sides = [min(row.width, row.height) for row in photos]
    if not insist and (len(photos) < FEWEST_PHOTOS or np.median(sides) <= _THUMBNAIL):
        return None
    chosen = [files[number] for number in sorted(row.file for row in photos)]

    def read(index: int, source: Original) -> Image.Image:
        image = read_photo(source, framing, chosen[index].name, _PHOTO_SIDE).image
        return image.reduce(max(min(image.size) // _PHOTO_SIDE, 1))

    with closing(in_parallel(chosen, read)) as results:
        pictures = [result.result() for result in results]
    boxes = first_boxes(extract, pictures, aspect_of(framing.size))
    if boxes is None and insist:
        raise UnbraidError(
            "These photos have no subject in common. Give those of one kind of thing."
        )
    if boxes is None or (not insist and _already_framed(boxes, pictures)):
        return None
    return refined_templates(extract, pictures, boxes)


def _already_framed(boxes: Sequence[Box], pictures: Sequence[Image.Image]) -> bool:
    """Whether the subject fills the pictures, or keeps one place and about one size in them."""
    places = np.array(
        [
            (box.x / picture.width, box.y / picture.height, box.side / min(picture.size))
            for box, picture in zip(boxes, pictures, strict=True)
        ]
    )
    usual = np.median(places, axis=0)
    centred = np.abs(places[:, :2] - usual[:2]).max(axis=1) < 0.15 * usual[2]
    steady = np.mean(centred & (np.abs(np.log(places[:, 2] / usual[2])) < 0.35)) >= 0.8
    return bool(usual[2] > 0.9 or (steady and usual[2] > 0.4))
