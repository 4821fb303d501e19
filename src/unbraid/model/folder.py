"""The model folder: see docs/formats.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from unbraid.data.framing import Framing
from unbraid.errors import UnbraidError
from unbraid.methods import method_named
from unbraid.methods.base import Method
from unbraid.migrations import current_config
from unbraid.model.code_bank import CodeBank
from unbraid.settings import Settings, validate
from unbraid.sizes import sides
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

CONFIG, WEIGHTS, MODEL_FOLDER = "config.json", "model.safetensors", "model"
CARD, VERDICT = "README.md", "verdict.json"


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
    return any((path / name).exists() for name in (f"{MODEL_FOLDER}/{CONFIG}", WEIGHTS, CONFIG))


def find_model(path: Path) -> Path:
    """The model folder that `path` is or holds."""
    if (path / MODEL_FOLDER).is_dir():
        return path / MODEL_FOLDER
    if holds_model(path):
        return path
    cause = "holds no model" if path.exists() else "does not exist"
    raise UnbraidError(f"{path} {cause}. Name the --out folder of `unbraid train`, or its model/.")


def write_model(
    folder: Path, config: ModelConfig, networks: Mapping[str, Tensor], code_bank: CodeBank
) -> None:
    (folder / VERDICT).unlink(missing_ok=True)
    write_tensors(
        folder / WEIGHTS, under("networks", networks) | under("kept", code_bank.tensors())
    )
    write_text(folder / CARD, _card(config, ["This model is unfinished, and has not been judged."]))
    write_json(folder / CONFIG, config.model_dump(mode="json"))


def write_verdict(
    folder: Path, config: ModelConfig, verdict: Mapping[str, Any], lines: Sequence[str]
) -> None:
    write_text(folder / CARD, _card(config, lines))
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
    with torch.device("meta"):
        expected = kind(settings, config.framing.size).state_dict()
    if (
        not same_shapes(expected, networks)
        or not kept.keys() >= {"content", "classes", "hashes"}
        or kept["classes"].unique().tolist() != (list(range(len(config.classes))) or [-1])
    ):
        raise UnbraidError(f"{damaged}: it does not describe {WEIGHTS}. Restore both from a copy.")
    method = kind.restored(settings, config.framing.size, networks)
    return config, method, CodeBank.from_tensors(kept)


def _card(config: ModelConfig, verdict: Sequence[str]) -> str:
    width, height = sides(config.framing.size)
    finds = "Yes, by DINOv2-small (Apache-2.0), which it holds" if config.find else "No"
    judgement = "\n\n".join(line.strip() for line in verdict)
    return f"""\
# An unbraid model

It was trained to separate the content of an image (pose, layout) from the rest.

{judgement}

| | |
| --- | --- |
| Method | {config.method}, preset {config.preset} |
| Images | {width} x {height} pixels, fitted by {config.framing.fit} |
| Finds its subject in a photo | {finds} |
| Classes | {len(config.classes)}, named in `config.json` |
| Training | {config.steps} of {config.planned_steps} steps, seed {config.seed} |
| Data fingerprint | {config.data_fingerprint} |

```python
import unbraid

model = unbraid.load("path/to/this/folder")
images = model.translate(content="a.jpg", style="b.jpg")
```

It is meant for images like those it was trained on. It holds none of them, but it may draw close
likenesses of some, so their licence and the consent of any people in them apply to it too.
"""
