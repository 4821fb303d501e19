"""The codes of a folder of images."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

import numpy as np

from unbraid.codes import Codes
from unbraid.console import progress_bar
from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import open_images
from unbraid.files import atomic_write, refuse_overwrite
from unbraid.model import Model


def encode_batches(model: Model, images: ImageSet) -> Iterator[Codes]:
    size = model.translator.batch_size
    with progress_bar() as bar:
        batches = bar.track(images.batches(size), -(-len(images) // size), description="Encoding")
        yield from map(model.translator.encode, batches)


def encode_set(model: Model, images: ImageSet) -> Codes:
    return Codes.concatenate(list(encode_batches(model, images)))


def encode_files(model: Model, data: Path, out: Path, force: bool = False) -> int:
    """Write the arrays `paths`, `content`, and `style` and `label` if the model has them."""
    refuse_overwrite(out, force)
    images = open_images([data], model.framing)
    with atomic_write(out) as partial, ExitStack() as stack:
        # An archive takes its arrays one after another, so the codes wait on disk, not in memory.
        waiting: dict[str, IO[bytes]] = {}
        for name, code in model.code_bank.samples.present().items():
            waiting[name] = stack.enter_context(TemporaryFile(dir=partial.parent))
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(images), code.shape[1])}
            np.lib.format.write_array_header_1_0(waiting[name], header)
        for codes in encode_batches(model, images):
            for name, code in codes.present().items():
                waiting[name].write(code.numpy().astype("<f4").tobytes())
        archive = stack.enter_context(ZipFile(partial, "w"))
        with archive.open("paths.npy", "w", force_zip64=True) as entry:
            np.save(entry, np.array(images.names))
        for name, file in waiting.items():
            file.seek(0)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                shutil.copyfileobj(file, entry)
    return len(images)
