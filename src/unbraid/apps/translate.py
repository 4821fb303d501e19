"""Translating folders of images into files."""

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from unbraid.apps.encode import encode_set
from unbraid.codes import Codes
from unbraid.console import progress_bar
from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import open_images
from unbraid.data.labels.pairs import COLUMNS, PAIRS_FILE
from unbraid.errors import UnbraidError
from unbraid.files import (
    atomic_write,
    claim_folder,
    distinct_stems,
    refuse_overwrite,
    spreadsheet_text,
)
from unbraid.model import Model
from unbraid.model.code_bank import as_one_class
from unbraid.model.translation import Encoded
from unbraid.pictures.files import png_bytes, save_animation, save_picture

MOST_TRANSLATIONS, MOST_GIF_PIXELS = 10_000_000, 2 * 10**9


def translate_files(
    model: Model,
    content: Sequence[Path],
    out: Path,
    *,
    style: Sequence[Path] = (),
    to: str | None = None,
    samples: int = 1,
    only: str | None = None,
    strength: float = 1.0,
    average: bool = False,
    seed: int = 0,
    force: bool = False,
) -> int:
    """Write every content with every style into a folder, a GIF or one PNG. Returns how many."""
    targets, style_names = _targets(model, style, to, samples, average, seed)
    if samples > 1 and (targets.style is None or only == "label"):
        raise UnbraidError(
            "Without a style code to vary, all samples would be the same picture. Drop --samples, "
            "or use an overlord model and take its style too."
        )
    model.translator.shares(targets, only, strength)  # Fails before anything is written.
    contents = open_images(content, model.framing)
    count = len(contents) * len(targets)
    if count > MOST_TRANSLATIONS:
        raise UnbraidError(
            f"Every content with every style makes {count:,} images, past the limit of "
            f"{MOST_TRANSLATIONS:,}. Name fewer."
        )
    images = _translations(model, contents, targets, only, strength)
    suffix = "" if out.is_dir() else out.suffix.lower()
    if suffix == ".gif":
        refuse_overwrite(out, force)
        if count * model.framing.size**2 > MOST_GIF_PIXELS:
            raise UnbraidError(f"{count:,} images are too many for a GIF. Give --out a folder.")
        abreast = len(targets) if len(contents) > 1 else 1
        rows = (list(itertools.islice(images, abreast)) for _ in range(count // abreast))
        save_animation((torch.cat(row, dim=2) for row in rows), out)
    elif suffix == ".png" and count == 1:
        refuse_overwrite(out, force)
        save_picture(next(images), out)
    elif suffix in (".png", ".jpg", ".jpeg") or (out.exists() and not out.is_dir()):
        raise UnbraidError(
            f"Give --out a folder, a .gif file or, for one image, a .png: not {out}."
        )
    else:
        numbered = not style or average
        columns = [
            (name if style else "", to or "", str(index + 1) if numbered else "")
            for index, name in enumerate(style_names)
        ]
        _write_folder(out, images, contents.names, style_names, columns, force)
    return count


def _targets(
    model: Model, style: Sequence[Path], to: str | None, samples: int, average: bool, seed: int
) -> tuple[Codes, list[str]]:
    """The codes to translate to, and a name for each."""
    if bool(style) == (to is not None):
        raise UnbraidError("Give either --style, with an image, or --to, with a class.")
    if to is not None:
        name, targets = to.replace(".", "_"), model.class_codes(to, samples, seed)
    else:
        styles = open_images(style, model.framing)
        targets = encode_set(model, styles)
        if not average:
            if samples > 1:
                raise UnbraidError("--samples goes with --to or --average: an image has one style.")
            return targets, styles.names
        name, targets = style[0].stem.replace(".", "_"), as_one_class(targets, samples, seed)
    return targets, [f"{name}-{n + 1}" for n in range(samples)] if samples > 1 else [name]


def _translations(
    model: Model, contents: ImageSet, targets: Codes, only: str | None, strength: float
) -> Iterator[Tensor]:
    """Image by image, with the style changing fastest."""
    batch_size = model.translator.batch_size
    with progress_bar() as bar:
        task = bar.add_task("Translating", total=len(contents) * len(targets))
        for images in contents.batches(batch_size):
            own = model.encode(images)
            for pairs in torch.arange(len(own) * len(targets)).split(batch_size):
                sources, styles = own[pairs // len(targets)], targets[pairs % len(targets)]
                yield from model.translator.translate(
                    Encoded(sources), Encoded(styles), only=only, strength=strength
                )
                bar.advance(task, len(pairs))


def _write_folder(
    out: Path,
    images: Iterable[Tensor],
    content_names: list[str],
    style_names: list[str],
    style_columns: list[tuple[str, str, str]],
    force: bool,
) -> None:
    content_stems, style_stems = distinct_stems(content_names), distinct_stems(style_names)

    def files() -> Iterator[str]:
        return (f"{a}__{b}.png" for a, b in itertools.product(content_stems, style_stems))

    claim_folder(out, itertools.chain([PAIRS_FILE], files()), force)
    pairs = itertools.product(content_names, style_columns)
    with (
        atomic_write(out / PAIRS_FILE) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as table,
    ):
        writer = csv.writer(table)
        writer.writerow(COLUMNS)
        for name, (content, columns), image in zip(files(), pairs, images, strict=True):
            (out / name).write_bytes(png_bytes(image))
            writer.writerow(map(spreadsheet_text, (name, content, *columns)))
