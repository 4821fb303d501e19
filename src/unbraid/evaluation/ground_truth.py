"""Which images a model is evaluated on, and which stand for its training images."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.data.dataset import Dataset, DataSettings, open_dataset
from unbraid.data.imageset import ImageSet
from unbraid.data.sources.memory import DataLike, as_source
from unbraid.data.twins import have_twins, signatures
from unbraid.errors import UnbraidError
from unbraid.evaluation.metrics.face_models import FACE_MODELS_VARIABLE, FaceModels
from unbraid.files import AnyPath
from unbraid.migrations import current_config
from unbraid.model import Model
from unbraid.model.crops import recorded_cropper, recorded_locations
from unbraid.model.folder import CONFIG
from unbraid.settings import validate
from unbraid.storage import read_document


@dataclass(frozen=True)
class Source:
    images: ImageSet
    training: ImageSet | None
    faces: bool
    description: str
    notes: list[str] = field(default_factory=list)


def open_source(
    model: Model, data: DataLike | None, labels: Any, poses: Any, train_data: DataLike | None
) -> Source:
    """`labels` and `poses` are as the options have them, or one value for each image of `data`."""
    notes: list[str] = []
    given = {"labels": labels, "poses": poses}
    named = {
        key: str(value) for key, value in given.items() if isinstance(value, str | os.PathLike)
    }
    settings = validate(DataSettings, named, "The labels")

    training: ImageSet | None
    if data is None:
        if any(value is not None for key, value in given.items() if key not in named):
            raise UnbraidError("A sequence of labels or poses needs the images that it describes.")
        dataset = _own_data(model, named)
        where, training = "the run's data", dataset.train
    else:
        source = as_source(data, labels, poses)
        dataset, where = open_dataset(source, model.framing, settings, model.cropper), str(source)
        training = dataset.train if dataset.heldout and dataset.train else None
    if train_data is not None:
        other = open_dataset(as_source(train_data), model.framing, settings, model.cropper)
        training = other.train or other.everything
    elif data is not None and training is None:
        try:
            training = own.train if (own := model.dataset()) else None
        except UnbraidError as error:
            notes.append(f"The run's training images were not used. {error}")

    images = dataset.everything if dataset.heldout is None else dataset.heldout
    if len(images) < 2:
        raise UnbraidError(
            f"Evaluation needs at least 2 images, and has {len(images)} from {where}. "
            "Name a folder with more."
        )
    if dataset.skipped:
        name, reason = dataset.skipped[0]
        notes.append(f"{len(dataset.skipped)} files were skipped, such as {name}: {reason}")
    held = "held-out " if dataset.heldout else ""
    return Source(images, training, dataset.faces, f"{len(images)} {held}images of {where}", notes)


def _own_data(model: Model, named: dict[str, str]) -> Dataset:
    dataset = model.dataset()
    if dataset is None:
        raise UnbraidError(
            f"The data that {model.name} was trained on cannot be found. Name the images to "
            "evaluate on: unbraid evaluate MODEL DATA."
        )
    if not named:
        return dataset
    run = current_config(read_document(model.run_folder / CONFIG)) if model.run_folder else {}
    if not run.get("data_path"):
        raise UnbraidError(f"{model.name} was trained on data in memory. Pass the images too.")
    unsplit = {"classes": (), "holdout": 0, "aside": 0}
    settings = validate(DataSettings, run["data"] | unsplit | named, f"{CONFIG} is damaged")
    assert model.run_folder is not None
    cropper = recorded_cropper(recorded_locations(model.run_folder))
    relabelled = open_dataset(Path(run["data_path"]), model.framing, settings, cropper)

    # The split stays the run's: one drawn from the new labels would test on training images.
    def same_images(part: ImageSet) -> ImageSet:
        names = set(part.names)
        return max(
            (
                images.subset([row for row, name in enumerate(images.names) if name in names])
                for images in (relabelled.train, relabelled.heldout, relabelled.everything)
                if images is not None
            ),
            key=len,
        )

    heldout = dataset.heldout and same_images(dataset.heldout)
    train, everything = same_images(dataset.train), same_images(dataset.everything)
    return replace(relabelled, everything=everything, train=train, heldout=heldout)


def open_face_models(folder: AnyPath | None) -> FaceModels | None:
    folder = folder or os.environ.get(FACE_MODELS_VARIABLE)
    return FaceModels(Path(folder).expanduser()) if folder else None


def count_trained_on(model: Model, images: ImageSet) -> int:
    """How many of the images, or of their twins, the model or its parent was trained on."""
    seen = np.isin(images.hashes, model.training_hashes)
    if model.training_signatures is not None:
        seen |= have_twins(signatures(images), model.training_signatures)
    return int(seen.sum())
