"""A trained model, as users hold it."""

import copy
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from unbraid.codes import AppearanceName, Codes
from unbraid.console import say
from unbraid.data.crops import Cropper
from unbraid.data.dataset import Dataset
from unbraid.data.decode import faults_of, read_photo
from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import ImagesLike, as_images, open_any
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path, as_paths
from unbraid.hardware import choose_device, place
from unbraid.model.code_bank import CodeBank, as_one_class
from unbraid.model.detail import DetailTranslator
from unbraid.model.fitting import MOST_STEPS
from unbraid.model.folder import ModelConfig, read_model
from unbraid.model.layout import CONFIG, MODEL_FOLDER
from unbraid.model.named_codes import NamedCodes
from unbraid.model.origin import Origin
from unbraid.model.puppet import check_strength, traits_named
from unbraid.model.reposing import Photo, puppet_of, reposed
from unbraid.model.saving import folder_for, save_model
from unbraid.model.source import reopen_data
from unbraid.model.subject import FEATURES, SUBJECT, read_locator
from unbraid.model.translation import Encoded, Translator
from unbraid.pictures.resizing import resized
from unbraid.sizes import SizeLike, area, in_proportion, size_of
from unbraid.storage import checksum
from unbraid.subject.backdrops import on_backdrops
from unbraid.subject.finder import WORKING_SIDE, Subject
from unbraid.subject.locator import Locator, check_rank


class Model:
    """Encodes, decodes and translates images. Get one from `unbraid.train` or `unbraid.load`."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.config: ModelConfig
        self.code_bank: CodeBank
        self.config, networks, self.code_bank = read_model(folder)
        self.translator = Translator(
            place(networks, device), device, self.config.classes, self.code_bank
        )
        self.module = self.translator.module
        """An `nn.Module` with `encode` and `decode`, through which gradients flow."""
        self.training_data: Dataset | None = None
        """Set by `train` for data in memory, which a run cannot open again."""
        self.folder = folder = folder.resolve()
        in_run = folder.name == MODEL_FOLDER and (folder.parent / "metrics.jsonl").is_file()
        self.run_folder = folder.parent if in_run and (folder.parent / CONFIG).is_file() else None
        self.name = (self.run_folder or folder).name
        self.origin = Origin(folder)
        self.locator = None
        if self.config.find:
            self.locator = read_locator(folder / SUBJECT, folder / FEATURES, device)
        self.subject: int | None = 1
        """Which subject of a picture is used. None takes pictures as they are framed."""
        self.method, self.framing = self.config.method, self.config.framing
        self.size = self.framing.size
        self.classes, self.seed, self.steps = (
            self.config.classes,
            self.config.seed,
            self.config.steps,
        )

    @staticmethod
    def load(path: AnyPath, device: str = "auto") -> "Model":
        """Load a run folder, a model folder, a .zip of either, or hf://USER/NAME[@REVISION]."""
        chosen, origin = choose_device(device), Origin.of(path)
        with origin.named_in_errors():
            model = Model(origin.folder, chosen)
        model.origin, model.name = origin, origin.name or model.name
        if model.steps < (planned := model.config.planned_steps):
            say(f"{origin.title or path} is unfinished, at step {model.steps:,} of {planned:,}.")
        return model

    def __repr__(self) -> str:
        return f"Model({self.name!r}, method={self.method!r}, size={self.size!r})"

    @property
    def device(self) -> torch.device:
        return self.translator.device

    def to(self, device: str | torch.device) -> Self:
        """Move the model to a device, and return it. Results still come back on the CPU."""
        place(self.module, choose_device(str(device)))
        return self

    def save(self, path: AnyPath) -> Path:
        """Write the model, with the present weights of `module`, as a new folder or a .zip."""
        networks = self.translator.networks
        with folder_for(as_path(path)) as folder:
            save_model(folder, self.config, networks, self.code_bank, self.locator, self.folder)
        return as_path(path)

    def checksum(self) -> int:
        """Changes with the weights, so that what was made with others is not used again."""
        fitting = {"fit_steps": steps} if (steps := self.translator.fit_steps) else {}
        return checksum(self.module.state_dict(), self.config.settings | fitting)

    @property
    def training_hashes(self) -> NDArray[np.int64]:
        return self.code_bank.hashes.numpy()

    @property
    def training_signatures(self) -> NDArray[np.int8] | None:
        """By which near-copies of training images are known. None before release 0.4."""
        signatures = self.code_bank.signatures
        return None if signatures is None else signatures.numpy()

    @property
    def recipe(self) -> dict[str, Any]:
        """Equal for runs that differ only in seed."""
        measured = {"steps", "planned_steps"} if self.config.minutes else set()
        recipe = self.config.model_dump(exclude={"seed", "versions", "classes", *measured})
        return recipe | {"finished": self.steps == self.config.planned_steps}

    def dataset(self) -> Dataset | None:
        """The run's data with its split, unless the model was copied alone or the data is gone."""
        if self.training_data is not None or self.run_folder is None:
            return self.training_data
        return reopen_data(self.run_folder, self.framing, self.config.data_fingerprint)

    def finding(self, find: bool = True, subject: int = 1) -> Self:
        """The same model, but one that takes pictures as they are framed (`find=False`), or takes
        another than their most prominent subject."""
        check_rank(subject)
        if subject > 1 and not find:
            raise UnbraidError("--subject chooses among the subjects found. Drop it or --no-find.")
        if find and subject == 1:
            return self
        if find:
            self.require_locator()
        other = copy.copy(self)
        other.subject = subject if find else None
        return other

    def drawing(self, size: SizeLike | None = None, detail: bool = True) -> Self:
        """The same model, but one whose translator uses the detail stage if there is one, and
        which reads pictures as large as results of `size` need."""
        other, plain = copy.copy(self), self.translator
        wanted = self.size if size is None else in_proportion(size, self.size)
        if area(wanted) > area(self.size):
            other.framing = self.config.framing.model_copy(update={"size": wanted})
        kind = DetailTranslator if detail and plain.networks.detail is not None else Translator
        other.translator = plain.changed(kind, wanted)
        return other

    def fitting(self, steps: int = 100) -> Self:
        """The same model, but one that goes on from the encoders' codes, and fits them to each
        picture for that many steps. It redraws pictures better, and is far slower."""
        if not isinstance(steps, int) or not 0 <= steps <= MOST_STEPS:
            raise UnbraidError(f"Cannot fit codes for {steps!r} steps. Give 0 to {MOST_STEPS:,}.")
        other = copy.copy(self)
        other.translator = self.translator.changed(type(self.translator), fit_steps=steps)
        return other

    def require_detail(self) -> DetailTranslator:
        if not isinstance(translator := self.drawing().translator, DetailTranslator):
            raise UnbraidError(
                f"{self.name} has no detail stage, so it cannot keep a photo's own pixels. Train "
                "a new kin, dismo, lord or overlord model with the preset small or base."
            )
        return translator

    def require_locator(self) -> Locator:
        if self.locator is None:
            raise UnbraidError(
                f"{self.name} has not learned to find its subject. Train a model with --find, or "
                "give `unbraid crop` one framed image as --like."
            )
        return self.locator

    @property
    def cropper(self) -> Cropper | None:
        if self.locator is None or self.subject is None:
            return None
        return partial(self.locator.crops, rank=self.subject)

    def find(self, picture: AnyPath | Image.Image, subject: int = 1) -> Subject | None:
        """A picture's subject, with its `.box`, `.score`, `.mask` and `.count`, or None."""
        check_rank(subject)
        with faults_of(picture):
            source = picture if isinstance(picture, Image.Image) else as_path(picture)
            photo = read_photo(source, self.framing, least_side=WORKING_SIDE)
        return self.require_locator().subject(photo, subject)

    def read(self, images: ImagesLike) -> Tensor:
        """The images as the model sees them: cropped to their subject, and at its size."""
        return as_images(images, self.framing, self.cropper)

    def open(self, images: ImagesLike) -> ImageSet:
        """Likewise, for any number of them."""
        return open_any(images, self.framing, self.cropper)

    def encode(self, images: ImagesLike, *, find: bool = True, subject: int = 1) -> NamedCodes:
        """`.content`, `.style` and `.label`: N x D tensors, or None where the method has none."""
        paths, model = as_paths(images), self.finding(find, subject)
        if paths is None:
            return NamedCodes.of(self.translator.encode(model.read(images)))
        files = model.open(images)
        return NamedCodes.of(self.translator.encode_set(files), files.names)

    def decode(self, codes: Codes) -> Tensor:
        """Float N x 3 x H x W images in [0, 1]. A code with one row is used for every image."""
        if not isinstance(codes, Codes):
            raise UnbraidError(f"decode takes what encode returns, not a {type(codes).__name__}.")
        given = {name: torch.as_tensor(code) for name, code in codes.present().items()}
        sizes = {name: code.shape[1:] for name, code in self.code_bank.samples.present().items()}
        if {name: code.shape[1:] for name, code in given.items()} != sizes:
            wanted = ", ".join(f"{name} of N x {size[0]}" for name, size in sizes.items())
            raise UnbraidError(f"These codes do not fit this model, which needs {wanted}.")
        return self.translator.decode(Codes(**given))

    def class_codes(self, name: str, count: int = 1, seed: int = 0) -> Codes:
        """A trained class's code, `count` times, with as many of its styles."""
        return self.translator.class_codes(name, count, seed)

    def translate(
        self,
        content: ImagesLike,
        style: ImagesLike | None = None,
        *,
        to: str | Sequence[str] | None = None,
        only: AppearanceName | None = None,
        strength: float = 1.0,
        average: bool = False,
        seed: int = 0,
        size: SizeLike | None = None,
        detail: bool = True,
        keep_backdrop: bool = False,
        find: bool = True,
        subject: int = 1,
    ) -> Tensor:
        """Keep the content of `content`, and take the rest from `style` or from the class `to`.

        Images or classes go pair by pair, and a single one is used with all on the other side.
        `only` ("style" or "label") takes that code alone. `strength` is how far to go: 0 gives
        the content image, or without detail the model's redrawing of it. `average` treats the style
        images as examples of one new class. `seed` decides which of a class's styles are used.
        `size` is that of the results, and `detail=False` draws them from the codes alone.
        `keep_backdrop` keeps the content image around the subject. For `find` and `subject`, see
        `finding`.
        """
        if (style is None) == (to is None):
            raise UnbraidError("Give either a style image or a class to translate to.")
        model = self.finding(find, subject).drawing(size, detail)
        own = model.translator.read(model.read(content))
        if style is None:
            names = self.translator.classes_named(to)
            names = names * len(own) if len(names) == 1 else names
            target = Encoded(self._codes_of_classes(names, seed))
        elif average:
            target = Encoded(as_one_class(model.encode(style), len(own), seed))
        else:
            target = model.translator.read(model.read(style))
        made = model.translator.translate(own, target, only=only, strength=strength)
        return self.on_backdrop(made, own) if keep_backdrop else made

    def on_backdrop(self, made: Tensor, content: Encoded) -> Tensor:
        """Translations in front of their content images' backdrops."""
        assert content.images is not None
        photos = resized(content.images, size_of(made.shape[3], made.shape[2]))
        return on_backdrops(self.require_locator().finder, made, photos)

    def translate_all(
        self,
        content: ImagesLike,
        style: ImagesLike,
        *,
        size: SizeLike | None = None,
        detail: bool = True,
    ) -> Tensor:
        """Every content in every style, as styles x contents x 3 x H x W."""
        model = self.drawing(size, detail)
        return model.translator.translate_all(model.read(content), model.read(style))

    def repose(
        self,
        photo: Photo,
        like: ImagesLike,
        *,
        also: Sequence[Photo] = (),
        strength: float = 1.0,
        find: bool = True,
        subject: int = 1,
    ) -> list[Image.Image]:
        """The whole photo, with its subject in the pose of each picture or frame of `like`.

        `also` are other photos of the subject, for the sides that `photo` does not show.
        `strength` is how far to go. `unbraid.repose` writes a clip without holding its frames.
        """
        return reposed(self.finding(find, subject), photo, like, also, strength)

    def edit(
        self,
        photo: Photo,
        to: str | Sequence[str],
        *,
        strength: float = 1.0,
        find: bool = True,
        subject: int = 1,
    ) -> Image.Image:
        """The whole photo, with its subject given the classes or attributes `to`."""
        check_strength(strength)
        model, translator = self.finding(find, subject), self.require_detail()
        traits = traits_named(translator, to)
        return puppet_of(model, translator, photo).edited(traits, strength)

    def _codes_of_classes(self, names: list[str], seed: int) -> Codes:
        """A row for each name. Where a class comes again, it has another of its styles."""
        order = np.argsort(names, kind="stable")
        counts = Counter(names[place] for place in order)
        codes = Codes.concatenate([self.class_codes(*entry, seed) for entry in counts.items()])
        return codes[torch.from_numpy(order.argsort())]


def as_model(model: Model | AnyPath, device: str = "auto") -> Model:
    return model if isinstance(model, Model) else Model.load(model, device)
