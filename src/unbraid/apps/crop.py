"""Cutting each image's subject out, as files."""

import csv
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

import torch
from PIL import Image

from unbraid.console import progress_bar, say
from unbraid.data.boxes import Box
from unbraid.data.cache.pack import in_parallel, pack_files
from unbraid.data.decode import Original
from unbraid.data.framing import Framing, own_shape
from unbraid.data.inputs import ImagesLike, as_images, open_any, report_skipped
from unbraid.data.sources.discovery import candidates, gather
from unbraid.data.sources.files import File
from unbraid.data.sources.listing import list_files
from unbraid.data.sources.memory import DataLike, as_source
from unbraid.data.sources.subimages import read_views
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path, atomic_write, png_names, spreadsheet_text
from unbraid.hardware import choose_device
from unbraid.model import Model
from unbraid.model.folder import holds_model
from unbraid.outputs import output_folder
from unbraid.settings import validate
from unbraid.sizes import Size, SizeLike, in_proportion, sides, size_of
from unbraid.subject.features import PatchFeatures
from unbraid.subject.learning import learn_subject
from unbraid.subject.locator import Location, Locator, as_crops, check_rank, of_own_kind
from unbraid.subject.templates import EXAMPLES, learn_templates

TABLE = "crops.csv"
_COLUMNS = ("file", "source", "left", "top", "width", "height", "tilt", "score", "subjects")
_SIDE = 256


def crop(
    data: DataLike,
    out: AnyPath,
    *,
    like: Model | ImagesLike | None = None,
    size: SizeLike | None = None,
    subject: int = 1,
    force: bool = False,
    device: str = "auto",
) -> int:
    """Write each image's subject into the folder `out`, with crops.csv. Returns how many.

    `like` is a model, or an image that is framed as the crops should be. Without it, the subject
    is whatever the images have in common. `subject` chooses among several: 1 is the most prominent.
    """
    check_rank(subject)
    source, chosen = as_source(data), choose_device(str(device))
    if isinstance(source, Path) and as_path(out).resolve().is_relative_to(source.resolve()):
        raise UnbraidError(
            f"{out} is inside {source}, where the crops would pass for more photos. "
            "Choose another --out."
        )
    if isinstance(like, str | os.PathLike) and holds_model(as_path(like)):
        like = Model.load(like, device)
    framing = _framing(like, size)
    locator = None if like is None else _locator(like, framing, chosen)
    with list_files(source, containers=True) as listing:
        files = candidates(listing)
        pack = pack_files(files, framing.model_copy(update={"size": _thumbnail(framing)}), False)
        (found,) = gather([source], [listing], pack)
        numbers = sorted({pack.rows[picture.row].file for picture in found.pictures})
        if any(pack.rows[picture.row].part for picture in found.pictures):
            raise UnbraidError(f"{source} is a known data set, whose images are already framed.")
        names = png_names([files[number].name for number in numbers])
        folder = output_folder(out, [TABLE, *names], [data, like], force)
        if locator is None:
            extractor = cache(lambda: PatchFeatures(chosen))
            locator = Locator(learn_subject(extractor, files, pack, pack.framing, True), extractor)
        photos = [files[number] for number in numbers]
        located = locator.locate(photos, pack.framing, subject)
        located = of_own_kind(located) if like is None else located
        crops = as_crops(photos, dict(enumerate(located)), subject)
        skipped = [(photos[index].name, reason) for index, reason in crops.refused.items()]
        if not crops.boxes:
            raise UnbraidError(f"Nothing was written. In {skipped[0][0]}, {skipped[0][1]}.")
        report_skipped(source, listing, found.skipped + skipped)
        for note in pack.notes + crops.notes:
            say(note)
        sizes = {row.file: min(row.width, row.height) for row in pack.rows}
        kept = sorted(crops.boxes)
        cuts = [crops.boxes[index].scaled(1 / sizes[numbers[index]]) for index in kept]
        full_size = pack.framing.model_copy(update={"size": framing.size})
        _write_crops([photos[i] for i in kept], cuts, full_size, [folder / names[i] for i in kept])
    _write_table(folder / TABLE, photos, names, located)
    return len(kept)


def _framing(like: Model | ImagesLike | None, size: SizeLike | None) -> Framing:
    """A single number keeps the proportions of `like`, and is the shorter side."""
    asked = None if size is None else validate(Framing, {"size": size}, "Bad setting").size
    if isinstance(like, Model):
        framing = like.framing.model_copy(update={"window": None})
    else:
        framing = Framing(size=asked or _SIDE)
        if like is not None and not isinstance(asked, tuple):
            examples = open_any(like, framing).sizes
            assert examples is not None
            framing = own_shape(framing, Counter(map(tuple, examples.tolist())))
    if asked is None or not isinstance(like, Model):
        return framing
    return framing.model_copy(update={"size": in_proportion(asked, framing.size)})


def _thumbnail(framing: Framing) -> Size:
    width, height = sides(framing.size)
    scale = 32 / min(width, height)
    return size_of(round(width * scale), round(height * scale))


def _locator(like: Model | ImagesLike, framing: Framing, device: torch.device) -> Locator:
    if isinstance(like, Model):
        return like.require_locator()
    examples, extract = as_images(like, framing)[: EXAMPLES // 2], PatchFeatures(device)
    return Locator(
        learn_templates(extract, torch.cat([examples, examples.flip(3)])), lambda: extract
    )


def _write_crops(
    files: Sequence[File], cuts: Sequence[Box], framing: Framing, paths: Sequence[Path]
) -> None:
    def write(index: int, source: Original) -> None:
        (view,) = read_views(files[index].name, source, framing, cuts[index])
        with atomic_write(paths[index]) as partial:  # Not signed: they are data, and not drawn.
            Image.fromarray(view.pixels).save(partial, "PNG", compress_level=3)

    with progress_bar() as bar, closing(in_parallel(files, write)) as results:
        for result in bar.track(results, len(files), description="Cropping"):
            result.result()


def _write_table(
    path: Path, files: Sequence[File], names: Sequence[str], located: Sequence[Location | None]
) -> None:
    with (
        atomic_write(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as table,
    ):
        writer = csv.writer(table)
        writer.writerow(_COLUMNS)
        for file, name, location in zip(files, names, located, strict=True):
            if location is not None and (box := location.box) is not None:
                place = (
                    box.x - box.width / 2,
                    box.y - box.height / 2,
                    box.width,
                    box.height,
                    box.tilt,
                )
                texts = map(spreadsheet_text, (name, file.name))
                writer.writerow(
                    [
                        *texts,
                        *(round(value, 1) for value in place),
                        round(location.score, 3),
                        location.count,
                    ]
                )
