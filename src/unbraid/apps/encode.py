"""The codes of a set of images, with their files' and classes' names."""

import csv
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch

from unbraid.codes import Codes
from unbraid.console import progress_bar
from unbraid.data.dataset import DataSettings, open_dataset
from unbraid.data.imageset import ImageSet
from unbraid.data.sources.files import InMemory, Source
from unbraid.data.sources.memory import DataLike, as_source
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, atomic_write, spreadsheet_text
from unbraid.model import Model, as_model
from unbraid.model.named_codes import NamedCodes
from unbraid.outputs import output_file


def encode(
    model: Model | AnyPath,
    data: DataLike,
    out: AnyPath | None = None,
    *,
    labels: DataLike | None = None,
    force: bool = False,
    find: bool = True,
    subject: int = 1,
) -> NamedCodes:
    """The codes of every image, with `.names` and, where the data tells them, `.classes`.

    `data` and `labels` are as for `train`. `out` is a .csv file, or a .npz, which has classes only
    if `labels` is given.
    """
    model, path = as_model(model).finding(find, subject), None
    if out is not None:
        path = output_file(out, (".npz", ".csv"), [model, data, labels], force, any_name=True)
    as_arrays = path is not None and path.suffix.lower() != ".csv"
    source = as_source(data, labels)
    images = model.open(source)
    classes = None if as_arrays and labels is None else _classes(model, source, labels, images)
    if path is None:
        return NamedCodes.of(encode_set(model, images), images.names, classes)
    with atomic_write(path) as partial:
        codes = NamedCodes.of(_on_disk(_batches(model, images), path.parent), images.names, classes)
        (_write_arrays if as_arrays else _write_table)(codes, partial)
    return codes


def encode_set(model: Model, images: ImageSet) -> Codes:
    return Codes.concatenate(list(_batches(model, images)))


def _batches(model: Model, images: ImageSet) -> Iterator[Codes]:
    count = -(-len(images) // model.translator.batch_size)
    with progress_bar() as bar:
        yield from bar.track(model.translator.encode_batches(images), count, description="Encoding")


def _classes(
    model: Model, source: Source, labels: DataLike | None, images: ImageSet
) -> list[str | None] | None:
    """As training would read them, and None for an image that has none."""
    named = str(labels) if isinstance(labels, str | os.PathLike) else "auto"
    if isinstance(source, InMemory) and named == "auto" and "label" in source.listing.columns:
        return [source.listing.columns["label"].get(name) for name in images.names]
    try:
        dataset = open_dataset(source, model.framing, DataSettings(labels=named))
    except UnbraidError:
        if labels is not None:
            raise
        return None  # Data that could not be trained on can still be encoded.
    known = {
        name: part.classes[label]
        for part in (dataset.everything, dataset.train, dataset.heldout)
        if part is not None and part.labels is not None
        for name, label in zip(part.names, part.labels, strict=True)
    }
    return [known.get(name) for name in images.names] if known else None


def _on_disk(batches: Iterable[Codes], folder: Path) -> Codes:
    """The codes, mapped from temporary files, so that any number of them fit in memory."""
    with ExitStack() as stack:
        files, widths = {}, {}
        for codes in batches:
            for name, code in codes.present().items():
                if name not in files:
                    files[name] = stack.enter_context(TemporaryFile(dir=folder))
                    widths[name] = code.shape[1]
                files[name].write(code.float().numpy().tobytes())
        mapped = {name: np.memmap(file, np.float32, mode="c") for name, file in files.items()}
    return Codes(**{name: torch.from_numpy(mapped[name]).view(-1, widths[name]) for name in mapped})


def _write_arrays(codes: NamedCodes, path: Path) -> None:
    arrays = {"paths": np.array(codes.names)}
    if codes.classes is not None:
        arrays["classes"] = np.array([name or "" for name in codes.classes])
    arrays |= {name: code.numpy() for name, code in codes.present().items()}
    with path.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def _write_table(codes: NamedCodes, path: Path) -> None:
    texts, arrays = codes.text_columns(), [code.numpy() for code in codes.present().values()]
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*texts, *codes.number_columns()])
        for row in range(len(codes)):
            names = [spreadsheet_text(column[row] or "") for column in texts.values()]
            writer.writerow([*names, *(number for array in arrays for number in array[row])])
