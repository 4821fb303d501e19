"""A model's subject in its folder: see docs/formats.md."""

from pathlib import Path

import torch

from unbraid.errors import UnbraidError
from unbraid.storage import read_tensors, write_tensors
from unbraid.subject.features import PatchFeatures
from unbraid.subject.gate import Gate
from unbraid.subject.locator import Locator
from unbraid.subject.templates import Templates

SUBJECT, FEATURES = "subject.safetensors", "features.safetensors"


def write_subject(folder: Path, locator: Locator) -> None:
    """It does not change as a run goes on, so what is there stays."""
    if not (folder / FEATURES).exists():
        write_tensors(folder / FEATURES, locator.finder.extract.weights)
    if not (folder / SUBJECT).exists():
        write_locator(folder / SUBJECT, locator)


def write_locator(path: Path, locator: Locator, **facts: object) -> None:
    assert locator.gate is not None
    gate = {"gate.weights": locator.gate.weights, "gate.limits": locator.gate.limits}
    facts |= locator.templates.facts() | {"usual_size": locator.usual_size}
    write_tensors(path, locator.templates.tensors() | gate, **facts)


def read_locator(path: Path, features: Path, device: torch.device) -> Locator:
    """Where the file `features` is missing beside a run's own, the published weights serve."""

    def extractor() -> PatchFeatures:
        if not features.exists() and path.parent != features.parent:
            return PatchFeatures(device)
        try:
            return PatchFeatures(device, read_tensors(features)[0])
        except RuntimeError as error:
            raise UnbraidError(
                f"{features} holds other weights. Restore it from a copy."
            ) from error

    tensors, facts = read_tensors(path)
    try:
        gate, size = Gate(tensors["gate.weights"], tensors["gate.limits"]), facts["usual_size"]
        return Locator(Templates.of(tensors, facts), extractor, gate, size and (size[0], size[1]))
    except (KeyError, TypeError, ValueError) as error:
        raise UnbraidError(
            f"{path} does not describe a subject. Restore it from a copy."
        ) from error
