"""The run of a method: its networks, and the model that it leaves."""

from typing import Any

import torch
from torch import Tensor

from unbraid.data.dataset import Dataset
from unbraid.data.imageset import ImageSet
from unbraid.data.twins import signatures
from unbraid.methods import method_named
from unbraid.methods.base import Method
from unbraid.model import Model
from unbraid.model.code_bank import CodeBank
from unbraid.model.folder import ModelConfig, write_model
from unbraid.model.subject import write_subject
from unbraid.model.translation import Translator
from unbraid.pictures.sheets import swap_grid
from unbraid.training.alignment import Aligner
from unbraid.training.config import Request, RunConfig
from unbraid.training.folder import RunFolder
from unbraid.training.memory import check_weights_fit
from unbraid.training.replay import Replay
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
        aligner: Aligner,
        replay: Replay | None = None,
        parent: Model | None = None,
    ) -> None:
        data = replay.beside(dataset.train) if replay else dataset.train
        super().__init__(folder, config, build(config, data), data, device)
        self.aligner, self.replay, self.parent = aligner, replay, parent
        self.replayed = len(data) - len(dataset.train)
        self.hashes = torch.tensor(dataset.train.hashes)
        self.signatures = torch.from_numpy(signatures(dataset.train))
        if replay is not None:
            self.hashes = torch.cat([self.hashes, replay.hashes])
            self.signatures = torch.cat([self.signatures, replay.signatures])
        self.hashes = self.hashes.unique()
        self.translator = Translator(self.method, device)
        self.network_names = list(outline(config).state_dict())

    def begin(self) -> None:
        if self.parent is not None and self.replay is not None:
            self.replay.write(self.folder.replay)
            self.method.load_state_dict(self.parent.translator.networks.state_dict(), strict=False)
            codes = self.translator.encode_set(self.data)
            self.method.adopt(codes.map(lambda code: code.to(self.device)))

    def preview(self, images: Tensor) -> Tensor:
        return swap_grid(self.translator, images[:8], images[-6:])

    def export(self) -> None:
        config, labelled, state = self.config, self.method.needs_labels, self.method.state_dict()
        model_config = ModelConfig(
            **config.model_dump(include=ModelConfig.model_fields.keys() - {"steps", "find"}),
            find=self.aligner.locator is not None,
            classes=self.data.classes if labelled else (),
            steps=self.step,
            planned_steps=config.total,
            holdout=config.data.holdout,
            split_seed=config.data.split_seed,
        )
        finished = self.step == config.total
        code_bank = CodeBank.collect(
            self.translator.encode_set, self.data, self.hashes, self.signatures, labelled, finished
        )
        networks = {name: state[name] for name in self.network_names}
        self.aligner.keep_in(self.folder)
        if self.aligner.locator is not None:
            write_subject(self.folder.model, self.aligner.locator)
        write_model(self.folder.model, model_config, networks, code_bank)
