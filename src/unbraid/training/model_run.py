"""The run of a method: its networks, and the model that it leaves."""

from typing import Any

import torch
from torch import Tensor

from unbraid.data.dataset import Dataset
from unbraid.data.imageset import ImageSet
from unbraid.data.pictures import swap_grid
from unbraid.methods import method_named
from unbraid.methods.base import Method
from unbraid.model import Model
from unbraid.model.folder import ModelConfig, write_model
from unbraid.model.library import Library
from unbraid.model.model import Coder
from unbraid.training.config import Request, RunConfig
from unbraid.training.folder import RunFolder
from unbraid.training.inheritance import Inheritance
from unbraid.training.memory import check_weights_fit
from unbraid.training.state import RunState
from unbraid.training.stepper import derive_seed


def outline(request: Request) -> Method[Any]:
    """The inference networks' shapes, with no memory behind them."""
    with torch.device("meta"):
        return method_named(request.method)(request.method_settings(), request.framing.size)


def build(request: Request, data: ImageSet) -> Method[Any]:
    """A method that is ready to train, on the CPU."""
    check_weights_fit(outline(request))
    torch.default_generator.manual_seed(derive_seed(request.seed))
    method = method_named(request.method)(request.method_settings(), request.framing.size)
    method.prepare(data)
    return method


class ModelRun(RunState[Method[Any]]):
    def __init__(
        self,
        folder: RunFolder,
        config: RunConfig,
        dataset: Dataset,
        device: torch.device,
        inheritance: Inheritance | None = None,
        parent: Model | None = None,
    ) -> None:
        data = inheritance.beside(dataset.train) if inheritance else dataset.train
        super().__init__(folder, config, build(config, data), data, device)
        self.inheritance, self.parent = inheritance, parent
        hashes = torch.tensor(dataset.train.hashes)
        self.hashes = (torch.cat([hashes, inheritance.hashes]) if inheritance else hashes).unique()
        self.coder = Coder(self.method, device)
        self.network_names = list(outline(config).state_dict())

    def begin(self) -> None:
        if self.parent is not None and self.inheritance is not None:
            self.inheritance.write(self.folder.inheritance)
            self.method.load_state_dict(self.parent.coder.networks.state_dict(), strict=False)
            codes = self.coder.encode_set(self.data)
            self.method.adopt(codes.map(lambda code: code.to(self.device)))

    def preview(self, images: Tensor) -> Tensor:
        return swap_grid(self.coder, images[:8], images[-6:])

    def export(self) -> None:
        config, labelled, state = self.config, self.method.needs_labels, self.method.state_dict()
        described = ModelConfig(
            **config.model_dump(include=ModelConfig.model_fields.keys() - {"steps"}),
            classes=self.data.classes if labelled else (),
            steps=self.step,
            planned_steps=config.total,
            holdout=config.data.holdout,
            split_seed=config.data.split_seed,
        )
        finished = self.step == config.total
        library = Library.collect(self.coder.encode_set, self.data, self.hashes, labelled, finished)
        networks = {name: state[name] for name in self.network_names}
        write_model(self.folder.model, described, networks, library)
