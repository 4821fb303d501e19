"""Translating every content image into every style, as files."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unbraid.apps.encode import encode_set
from unbraid.apps.translation_folder import Target, TranslationFolder
from unbraid.codes import AppearanceName, Codes
from unbraid.console import progress_bar
from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import ImagesLike
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path, as_paths
from unbraid.model import Model, as_model
from unbraid.model.code_bank import as_one_class
from unbraid.model.translation import Encoded
from unbraid.outputs import is_folder, output_file
from unbraid.pictures.files import (
    PICTURE_SUFFIXES,
    animates,
    check_size,
    save_animation,
    save_picture,
)
from unbraid.sizes import SizeLike, sides

MOST_TRANSLATIONS, MOST_SAMPLES = 10_000_000, 10_000


@dataclass(frozen=True)
class _Styles:
    """What each content image is translated to."""

    codes: Codes
    targets: list[Target]
    images: ImageSet | None = None
    """The pictures that the codes are of. A class has none."""
    examples: ImageSet | None = None
    """The pictures that make up a new class."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Tensor) -> Encoded:
        images = None if self.images is None else self.images.images(rows.numpy())
        return Encoded(self.codes[rows], images)


@dataclass(frozen=True)
class _Job:
    model: Model
    contents: ImageSet
    styles: _Styles
    only: str | None
    strength: float
    seed: int
    keep_backdrop: bool

    def __len__(self) -> int:
        return len(self.contents) * len(self.styles)

    def key(self) -> str:
        """Equal for jobs that make the same pictures."""
        drawing = (
            type(self.model.translator).__name__,
            self.model.translator.size,
            self.keep_backdrop,
        )
        options = self.only, float(self.strength), self.seed, self.styles.targets, drawing
        digest = hashlib.blake2b(ascii((self.model.checksum(), options)).encode(), digest_size=16)
        for images in filter(None, (self.contents, self.styles.images, self.styles.examples)):
            digest.update(ascii(images.names).encode() + images.hashes.tobytes())
        return digest.hexdigest()

    def images(self, done: NDArray[np.bool_] | None = None) -> Iterator[tuple[int, Tensor]]:
        """Each translation that is not `done`, with its number. The style changes fastest."""
        translator, each = self.model.translator, len(self.styles)
        done = np.zeros(len(self), bool) if done is None else done
        with progress_bar() as bar:
            task = bar.add_task("Translating", total=int((~done).sum()))
            for rows in torch.arange(len(self.contents)).split(translator.batch_size):
                first, last = int(rows[0]) * each, (int(rows[-1]) + 1) * each
                if done[first:last].all():
                    continue
                own = translator.read(self.contents.images(rows.numpy()))
                for numbers in torch.arange(first, last).split(translator.batch_size):
                    if done[numbers.numpy()].all():
                        continue
                    content, style = own[(numbers - first) // each], self.styles[numbers % each]
                    made = translator.translate(
                        content, style, only=self.only, strength=self.strength
                    )
                    if self.keep_backdrop:
                        made = self.model.on_backdrop(made, content)
                    for number, image in zip(numbers.tolist(), made, strict=True):
                        if not done[number]:
                            yield number, image
                            bar.advance(task)


def translate(
    model: Model | AnyPath,
    content: ImagesLike,
    style: ImagesLike | None = None,
    *,
    out: AnyPath,
    to: str | Sequence[str] | None = None,
    samples: int = 1,
    only: AppearanceName | None = None,
    strength: float = 1.0,
    average: bool = False,
    seed: int = 0,
    force: bool = False,
    size: SizeLike | None = None,
    detail: bool = True,
    keep_backdrop: bool = False,
    find: bool = True,
    subject: int = 1,
) -> int:
    """Write every content in every style, or in every class of `to`. Returns how many pictures.

    `out` is a folder, a .gif or .webp animation or, for one picture, a .png or .jpg file. The
    same call resumes a folder that was interrupted. For tensors, see `model.translate`.
    """
    model = as_model(model).finding(find, subject).drawing(size, detail)
    inputs = [model, content, style]
    in_folder = is_folder(out, PICTURE_SUFFIXES)
    path = as_path(out) if in_folder else output_file(out, PICTURE_SUFFIXES, inputs, force)
    model.translator.shares(model.code_bank.samples, only, strength)  # Refuses before any work.
    _check_samples(model, samples, only, seed)
    if keep_backdrop:
        model.require_locator()
    if (style is None) == (to is None):
        raise UnbraidError("Give either --style, with an image, or --to, with a class.")
    if style is None:
        styles = _of_classes(model, to, samples, seed)
    else:
        styles = _of_images(model, style, average, samples, seed)
    job = _Job(model, model.open(content), styles, only, strength, seed, keep_backdrop)
    if len(job) > MOST_TRANSLATIONS:
        raise UnbraidError(
            f"Every content with every style makes {len(job):,} images, past the limit of "
            f"{MOST_TRANSLATIONS:,}. Name fewer."
        )
    if in_folder:
        folder = TranslationFolder(path, job.contents.names, styles.targets, job.key())
        folder.write(job.images(done=folder.claim(inputs, force)))
    else:
        _write_file(path, job)
    return len(job)


def _check_samples(model: Model, samples: int, only: str | None, seed: int) -> None:
    if not 1 <= samples <= MOST_SAMPLES or seed < 0:
        raise UnbraidError(f"--samples must be from 1 to {MOST_SAMPLES:,}, and --seed 0 or more.")
    if samples > 1 and (model.code_bank.samples.style is None or only == "label"):
        raise UnbraidError(
            "Without a style code to vary, all samples would be the same picture. Drop --samples, "
            "or use an overlord model and take its style too."
        )


def _of_classes(model: Model, to: object, samples: int, seed: int) -> _Styles:
    classes = dict.fromkeys(model.translator.classes_named(to))
    codes = Codes.concatenate([model.class_codes(name, samples, seed) for name in classes])
    targets = [
        Target(stem, "", name, sample)
        for name in classes
        for stem, sample in _samples(name, samples)
    ]
    return _Styles(codes, targets)


def _of_images(model: Model, style: ImagesLike, average: bool, samples: int, seed: int) -> _Styles:
    if samples > 1 and not average:
        raise UnbraidError("--samples goes with --to or --average: an image has one style.")
    images, paths = model.open(style), as_paths(style)
    codes = encode_set(model, images)
    if not average:
        return _Styles(codes, [Target(name, name, "", "") for name in images.names], images)
    name = paths[0].stem if paths else "average"
    targets = [Target(stem, stem, "", sample) for stem, sample in _samples(name, samples)]
    return _Styles(as_one_class(codes, samples, seed), targets, examples=images)


def _samples(name: str, count: int) -> list[tuple[str, str]]:
    """For each sample of a class, its part of a file's name, and its number."""
    stem = name.replace(".", "_")
    return [(f"{stem}-{n}" if count > 1 else stem, str(n)) for n in range(1, count + 1)]


def _write_file(path: Path, job: _Job) -> None:
    images = (image for _, image in job.images())
    if len(job) == 1:
        (image,) = images
        save_picture(image, path)
        return
    if not animates(path):
        raise UnbraidError(
            f"{path} can hold one picture, and there are {len(job):,}. Give --out a folder, or a "
            ".gif or .webp file."
        )
    abreast = len(job.styles) if len(job.contents) > 1 else 1
    frames, (width, height) = len(job) // abreast, sides(job.model.translator.size)
    check_size(path, abreast * width, height, frames)
    rows = (list(itertools.islice(images, abreast)) for _ in range(frames))
    save_animation((torch.cat(row, dim=2) for row in rows), path)
