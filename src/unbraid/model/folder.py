"""The model folder: see docs/formats.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field
from torch import Tensor

from unbraid.data.framing import Framing
from unbraid.errors import UnbraidError
from unbraid.methods import method_named
from unbraid.methods.base import Method
from unbraid.migrations import current_config
from unbraid.model.archive import is_zip, zip_holds_model
from unbraid.model.card import card
from unbraid.model.code_bank import CodeBank
from unbraid.model.hub import is_on_hub
from unbraid.model.layout import CARD, CONFIG, MODEL_FOLDER, VERDICT, WEIGHTS
from unbraid.nn.unfilled import shapes_only
from unbraid.settings import Settings, validate
from unbraid.storage import (
    FORMAT_VERSION,
    check_version,
    part,
    read_document,
    read_tensors,
    same_shapes,
    under,
    write_json,
    write_tensors,
    write_text,
)


class ModelConfig(Settings):
    format_version: int = FORMAT_VERSION
    versions: dict[str, str]
    method: str
    preset: str
    framing: Framing
    settings: dict[str, Any]
    classes: tuple[str, ...]
    seed: int
    steps: int = Field(ge=0)
    """Steps taken. Fewer than `planned_steps` in the model of an unfinished run."""
    planned_steps: int
    minutes: float | None
    data_fingerprint: str
    holdout: float
    split_seed: int
    find: bool = False
    """Whether the folder holds what it takes to find the subject in a picture."""


def holds_model(path: Path) -> bool:
    """Whether `path` names a model, where it might also name pictures."""
    return is_on_hub(path) or (zip_holds_model(path) if is_zip(path) else _has_model_files(path))


def _has_model_files(path: Path) -> bool:
    return any((path / name).exists() for name in (f"{MODEL_FOLDER}/{CONFIG}", WEIGHTS, CONFIG))


def find_model(path: Path) -> Path:
    """The model folder that `path` is or holds."""
    if (path / MODEL_FOLDER).is_dir():
        return path / MODEL_FOLDER
    if _has_model_files(path):
        return path
    cause = "holds no model" if path.exists() else "does not exist"
    raise UnbraidError(
        f"{path} {cause}. Name the --out folder of `unbraid train`, or its model/. A shared "
        "model is a .zip or hf://USER/NAME."
    )


def write_model(
    folder: Path, config: ModelConfig, networks: Mapping[str, Tensor], code_bank: CodeBank
) -> None:
    (folder / VERDICT).unlink(missing_ok=True)
    write_tensors(
        folder / WEIGHTS, under("networks", networks) | under("kept", code_bank.tensors())
    )
    write_text(folder / CARD, card(config, ["This model has not been judged."], {}))
    write_json(folder / CONFIG, config.model_dump(mode="json"))


def write_verdict(
    folder: Path, config: ModelConfig, verdict: Mapping[str, Any], lines: Sequence[str]
) -> None:
    write_text(folder / CARD, card(config, lines, verdict["scores"]))
    write_json(folder / VERDICT, verdict)


def read_model(folder: Path) -> tuple[ModelConfig, Method[Any], CodeBank]:
    document = read_document(folder / CONFIG)
    check_version(document, folder / CONFIG)
    if document.get("method") == "pix2vox":
        raise UnbraidError(
            f"{folder} holds a 3D network, which is for the `unbraid shape` commands."
        )
    tensors, _ = read_tensors(folder / WEIGHTS)
    damaged = f"{folder / CONFIG} is damaged"
    config = validate(ModelConfig, current_config(document), damaged)
    kind = method_named(config.method)
    settings = validate(kind.settings_type, config.settings, damaged)
    networks, kept = part("networks", tensors), part("kept", tensors)
    # Shapes are checked without memory first, so a config cannot ask for more than the file holds.
    with shapes_only():
        expected = kind(settings, config.framing.size).state_dict()
    if (
        not same_shapes(expected, networks)
        or not kept.keys() >= {"content", "classes", "hashes"}
        or kept["classes"].unique().tolist() != (list(range(len(config.classes))) or [-1])
    ):
        raise UnbraidError(f"{damaged}: it does not describe {WEIGHTS}. Restore both from a copy.")
    method = kind.restored(settings, config.framing.size, networks)
    return config, method, CodeBank.from_tensors(kept)
