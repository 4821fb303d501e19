"""Which images a model is evaluated on, and which stand for its training images."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from unbraid.data.dataset import Dataset, DataSettings, open_dataset
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.evaluation.metrics.face_models import FACE_MODELS_VARIABLE, FaceModels
from unbraid.model import Model
from unbraid.model.folder import CONFIG
from unbraid.storage import read_document

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Source:
    images: ImageSet
    training: ImageSet | None
    faces: bool
    description: str
    notes: list[str] = field(default_factory=list)


def open_source(
    model: Model,
    data: PathLike | None,
    labels: str | None,
    poses: str | None,
    train_data: PathLike | None,
) -> Source:
    notes: list[str] = []
    labels, poses = (None if given is None else str(given) for given in (labels, poses))
    settings = DataSettings(labels=labels or "auto", poses=poses)

    def opened(path: PathLike) -> Dataset:
        if not isinstance(path, str | os.PathLike):
            raise UnbraidError("Data to evaluate on is given as the path of a folder or archive.")
        return open_dataset(Path(path).expanduser(), model.framing, settings)

    training: ImageSet | None
    if data is None:
        dataset = _own_data(model, labels, poses)
        where, training = "the run's data", dataset.train
    else:
        dataset, where = opened(data), str(data)
        training = dataset.train if dataset.heldout and dataset.train else None
    if train_data is not None:
        other = opened(train_data)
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


def _own_data(model: Model, labels: str | None, poses: str | None) -> Dataset:
    dataset = model.dataset()
    if dataset is None:
        raise UnbraidError(
            f"The data that {model.name} was trained on cannot be found. Name the images to "
            "evaluate on: unbraid evaluate MODEL DATA."
        )
    if labels is None and poses is None:
        return dataset
    assert model.run_folder is not None
    run = read_document(model.run_folder / CONFIG)
    settings = DataSettings(
        labels=labels or run["data"]["labels"], poses=poses or run["data"]["poses"]
    )
    relabelled = open_dataset(Path(run["data_path"]), model.framing, settings)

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
    train = same_images(dataset.train)
    return replace(relabelled, everything=train, train=train, heldout=heldout)


def open_face_models(folder: PathLike | None) -> FaceModels | None:
    folder = folder or os.environ.get(FACE_MODELS_VARIABLE)
    return FaceModels(Path(folder).expanduser()) if folder else None


def count_trained_on(model: Model, images: ImageSet) -> int:
    return int(np.isin(images.hashes, model.training_hashes).sum())
