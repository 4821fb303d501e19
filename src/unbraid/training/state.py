"""A run's networks, and saving and restoring them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.methods import method_named
from unbraid.methods.base import Method
from unbraid.model import Model
from unbraid.model.folder import ModelConfig, write_model
from unbraid.model.library import Library
from unbraid.model.model import Coder
from unbraid.storage import part, read_tensors, same_shapes, under, write_tensors
from unbraid.training.config import Request, RunConfig
from unbraid.training.folder import RunFolder
from unbraid.training.memory import check_weights_fit
from unbraid.training.stepper import Stepper, derive_seed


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


def place(method: Method[Any], device: torch.device) -> Method[Any]:
    return method.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


class RunState:
    def __init__(
        self,
        folder: RunFolder,
        config: RunConfig,
        data: ImageSet,
        hashes: Tensor,
        device: torch.device,
    ) -> None:
        self.folder, self.config, self.data, self.hashes = folder, config, data, hashes
        self.method = place(build(config, data), device)
        self.coder = Coder(self.method, device)
        self.network_names = list(outline(config).state_dict())
        self.step = self.saved_step = 0
        self.saved_optimisers: dict[str, Tensor] = {}

    def start_from(self, parent: Model) -> None:
        self.method.load_state_dict(parent.coder.networks.state_dict(), strict=False)
        codes = Codes.concatenate([parent.encode(images) for images in self.data.batches(256)])
        self.method.adopt(codes.map(lambda code: code.to(self.coder.device)))

    def restore(self) -> None:
        tensors, facts = read_tensors(self.folder.checkpoint)
        self._fill(self._learned(), part("method", tensors))
        self.saved_optimisers = part("optimisers", tensors)
        self.step = self.saved_step = facts["step"]

    def restore_optimisers(self, stepper: Stepper) -> None:
        self._fill(stepper.tensors(), self.saved_optimisers)
        self.saved_optimisers = {}

    def save(self, stepper: Stepper | None) -> None:
        """Write the checkpoint, then the model. Without `stepper`, the run is between stages."""
        tensors = under("method", self._learned())
        tensors |= under("optimisers", stepper.tensors() if stepper else {})
        for name, tensor in tensors.items():
            if not tensor.isfinite().all():
                raise self.diverged(f"The weights ({name.partition('.')[2]}) are")
        write_tensors(self.folder.checkpoint, tensors, step=self.step)
        self.saved_step = self.step
        self.export()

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
        library = Library.collect(self.coder.encode, self.data, self.hashes, labelled, finished)
        networks = {name: state[name] for name in self.network_names}
        write_model(self.folder.model, described, networks, library)

    def diverged(self, subject: str) -> UnbraidError:
        return UnbraidError(
            f"{subject} not finite at step {self.step:,}, so training has stopped. "
            f"{self.folder.path} keeps the last good checkpoint, of step {self.saved_step:,}. "
            "Train into another --out with lower rates or loss weights, or with "
            "--set runtime.precision=fp32; --from can start from this run."
        )

    def _learned(self) -> dict[str, Tensor]:
        """All but the pretrained weights, which `build` loads."""
        frozen = {name for name, p in self.method.named_parameters() if not p.requires_grad}
        return {name: t for name, t in self.method.state_dict().items() if name not in frozen}

    def _fill(self, targets: Mapping[str, Tensor], saved: Mapping[str, Tensor]) -> None:
        if not same_shapes(targets, saved):
            raise UnbraidError(
                f"{self.folder.checkpoint} does not match {self.folder.config}: one of them is "
                "damaged, or from another run. Restore both from a copy."
            )
        for name, target in targets.items():
            target.copy_(saved[name])
