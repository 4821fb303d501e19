"""A trained Pix2Vox network's folder, and the rendered data that goes with it."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from unbraid.console import say
from unbraid.data.dataset import Dataset, DataSettings, open_dataset
from unbraid.data.framing import Framing
from unbraid.errors import UnbraidError
from unbraid.hardware import place
from unbraid.migrations import current_config
from unbraid.model.folder import CONFIG, WEIGHTS, find_model
from unbraid.nn.unfilled import shapes_only
from unbraid.settings import Settings, validate
from unbraid.shape.pix2vox import Pix2Vox, Pix2VoxSettings
from unbraid.shape.rendering import read_shapes
from unbraid.storage import (
    FORMAT_VERSION,
    check_version,
    read_document,
    read_tensors,
    same_shapes,
)

METHOD = "pix2vox"


class ShapeConfig(Settings):
    format_version: int = FORMAT_VERSION
    method: Literal["pix2vox"] = "pix2vox"
    framing: Framing
    settings: Pix2VoxSettings
    steps: int
    planned_steps: int


def load_network(path: Path, device: torch.device) -> tuple[Pix2Vox, ShapeConfig]:
    folder = find_model(path)
    document = read_document(folder / CONFIG)
    check_version(document, folder / CONFIG)
    if document.get("method") != METHOD:
        raise UnbraidError(f"{path} holds no 3D network. Name the --out of `unbraid shape train`.")
    config = validate(ShapeConfig, current_config(document), f"{folder / CONFIG} is damaged")
    tensors, _ = read_tensors(folder / WEIGHTS)
    with shapes_only():
        network = Pix2Vox(config.settings, config.framing.size)
    if not same_shapes(network.state_dict(), tensors):
        raise UnbraidError(f"{folder / CONFIG} does not describe {WEIGHTS}. Restore both.")
    network.load_state_dict(tensors, assign=True)
    if config.steps < config.planned_steps:
        say(f"{path} is unfinished, at step {config.steps:,} of {config.planned_steps:,}.")
    return place(network, device), config


def open_renders(path: Path, framing: Framing, settings: DataSettings) -> tuple[Dataset, Tensor]:
    """The views, and a row of bits for each of their classes. The fingerprint covers both."""
    shapes = read_shapes(path)
    dataset = open_dataset(path, framing, settings)
    classes = dataset.train.classes
    if len(classes) < 2 or not shapes.keys() >= set(classes):
        raise UnbraidError(
            f"{path} must hold two or more objects, as `unbraid shape render` left them."
        )
    bits = torch.stack([shapes[name] for name in classes])
    digest = hashlib.sha256(dataset.fingerprint.encode() + bits.numpy().tobytes())
    return replace(dataset, fingerprint=digest.hexdigest()[:32]), bits
