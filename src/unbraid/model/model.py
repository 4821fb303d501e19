"""A trained model, as users hold it."""

import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unbraid.codes import Codes
from unbraid.console import say
from unbraid.data.dataset import Dataset
from unbraid.data.inputs import ImagesLike, as_images
from unbraid.errors import UnbraidError, nearest_names
from unbraid.hardware import choose_device, place
from unbraid.model.code_bank import CodeBank, as_one_class
from unbraid.model.folder import CONFIG, MODEL_FOLDER, ModelConfig, find_model, read_model
from unbraid.model.source import reopen_data
from unbraid.model.translation import Translator


class Model:
    """Encodes, decodes and translates images. Get one from `unbraid.train` or `unbraid.load`."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.config: ModelConfig
        self.code_bank: CodeBank
        self.config, networks, self.code_bank = read_model(folder)
        self.translator, self.device = Translator(place(networks, device), device), device
        self.folder = folder = folder.resolve()
        in_run = folder.name == MODEL_FOLDER and (folder.parent / "metrics.jsonl").is_file()
        self.run_folder = folder.parent if in_run and (folder.parent / CONFIG).is_file() else None
        self.name = (self.run_folder or folder).name
        self.method, self.framing = self.config.method, self.config.framing
        self.classes, self.seed, self.steps = (
            self.config.classes,
            self.config.seed,
            self.config.steps,
        )

    @staticmethod
    def load(path: str | PathLike[str], device: str = "auto") -> "Model":
        """Load a run folder or a model folder."""
        model = Model(find_model(Path(path).expanduser()), choose_device(device))
        if model.steps < model.config.planned_steps:
            say(f"{path} is unfinished, at step {model.steps:,} of {model.config.planned_steps:,}.")
        return model

    def __repr__(self) -> str:
        return f"Model({self.name!r}, method={self.method!r}, size={self.framing.size})"

    @property
    def training_hashes(self) -> NDArray[np.int64]:
        return self.code_bank.hashes.numpy()

    @property
    def recipe(self) -> dict[str, Any]:
        """Equal for runs that differ only in seed."""
        measured = {"steps", "planned_steps"} if self.config.minutes else set()
        recipe = self.config.model_dump(exclude={"seed", "versions", "classes", *measured})
        return recipe | {"finished": self.steps == self.config.planned_steps}

    def dataset(self) -> Dataset | None:
        """The run's data with its split, unless the model was copied alone or the data is gone."""
        if self.run_folder is None:
            return None
        return reopen_data(self.run_folder, self.framing, self.config.data_fingerprint)

    def encode(self, images: ImagesLike) -> Codes:
        """`.content`, `.style` and `.label`: N x D tensors, or None where the method has none."""
        return self.translator.encode(as_images(images, self.framing))

    def decode(self, codes: Codes) -> Tensor:
        """Float N x 3 x H x W images in [0, 1]. A code with one row is used for every image."""
        given = {name: torch.as_tensor(code) for name, code in codes.present().items()}
        sizes = {name: code.shape[1:] for name, code in self.code_bank.samples.present().items()}
        if {name: code.shape[1:] for name, code in given.items()} != sizes:
            wanted = ", ".join(f"{name} of N x {size[0]}" for name, size in sizes.items())
            raise UnbraidError(f"These codes do not fit this model, which needs {wanted}.")
        count = _common_length({name: len(code) for name, code in given.items()}, "codes")
        return self.translator.decode(Codes(**given).map(lambda code: code.expand(count, -1)))

    def class_codes(self, name: str, count: int = 1, seed: int = 0) -> Codes:
        """A trained class's code, `count` times, with as many of its styles."""
        if not self.classes:
            raise UnbraidError(
                f"This {self.method} model was trained without classes. Give a style image instead."
            )
        if name not in self.classes:
            nearest = nearest_names(str(name), self.classes)
            raise UnbraidError(f"There is no class '{name}'. The nearest are {nearest}.")
        return as_one_class(self.code_bank.of_class(self.classes.index(name)), count, seed)

    def translate(
        self,
        content: ImagesLike,
        style: ImagesLike | None = None,
        *,
        to: str | None = None,
        only: str | None = None,
        strength: float = 1.0,
        average: bool = False,
        seed: int = 0,
    ) -> Tensor:
        """Keep the content of `content`, and take the rest from `style` or from the class `to`.

        Images go pair by pair, and a single image is used with every one on the other side.
        `only` ("style" or "label") takes that code alone. `strength` is how far to go: 0 gives the
        content image back. `average` treats the style images as examples of one new class.
        `seed` decides which of a class's styles are used.
        """
        if (style is None) == (to is None):
            raise UnbraidError("Give either a style image or a class to translate to.")
        own = self.encode(content)
        target = self.class_codes(str(to), len(own), seed) if style is None else self.encode(style)
        if average and style is not None:
            target = as_one_class(target, len(own), seed)
        _common_length({"content": len(own), "style": len(target)}, "images")
        return self.decode(recombine(own, target, only, strength))


def as_model(model: Model | str | PathLike[str], device: str = "auto") -> Model:
    return model if isinstance(model, Model) else Model.load(model, device)


def recombine(own: Codes, target: Codes, only: str | None, strength: float) -> Codes:
    """Keep `own`'s content, and move its other codes, or `only` one of them, to `target`'s."""
    movable = [name for name in own.present() if name != "content"]
    if only is not None and only not in movable:
        raise UnbraidError(f"This model has no {only} code to take. It has: {', '.join(movable)}.")
    if not math.isfinite(strength):
        raise UnbraidError(f"The strength is {strength}. Give a number, such as 0.5.")
    start, end = own.present(), target.present()
    count = max(len(own), len(target))
    moved = {name: start[name].lerp(end[name], strength) for name in ([only] if only else movable)}
    return own.replace(**moved).map(lambda code: code.expand(count, -1))


def _common_length(lengths: dict[str, int], what: str) -> int:
    many = set(lengths.values()) - {1}
    if len(many) > 1:
        counts = " and ".join(f"{length} {name}" for name, length in lengths.items())
        raise UnbraidError(f"Cannot pair {counts} {what}. Give equally many, or a single one.")
    return many.pop() if many else 1
