"""Fitting Pix2Vox, on the loop that trains every method."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unbraid.apps.arguments import Place, as_path
from unbraid.console import say
from unbraid.hardware import choose_device
from unbraid.model.folder import CONFIG, WEIGHTS
from unbraid.pictures.sheets import contact_sheet
from unbraid.settings import flatten, nest, validate
from unbraid.shape.drawing import draw
from unbraid.shape.folder import METHOD, ShapeConfig, open_renders
from unbraid.shape.pix2vox import THRESHOLD, Pix2Vox, Pix2VoxSettings
from unbraid.storage import write_json, write_tensors
from unbraid.training.config import Request
from unbraid.training.folder import RunFolder
from unbraid.training.loop import run_stages, training_in
from unbraid.training.options import BUDGET, as_options, differences, gather
from unbraid.training.plan import Planner
from unbraid.training.ranks import Ranks
from unbraid.training.state import RunState
from unbraid.training.stepper import Executor, derive_seed

_DEFAULTS = {"method": METHOD, "preset": "small", "framing.size": 64, "data.holdout": 0.1}


class ShapeRun(RunState[Pix2Vox]):
    def export(self) -> None:
        config, folder = self.config, self.folder.model
        described = ShapeConfig(
            framing=config.framing,
            settings=self.method.settings,
            steps=self.step,
            planned_steps=config.total,
        )
        write_tensors(folder / WEIGHTS, self.method.state_dict())
        write_json(folder / CONFIG, described.model_dump(mode="json"))

    @torch.no_grad()
    def preview(self, images: Tensor) -> Tensor:
        grids = (self.method(images[None].to(self.device)) > THRESHOLD).cpu().numpy()
        drawn = [draw(grid, [30], 20, images.shape[-1]) for grid in grids]
        return contact_sheet(torch.cat([images, *drawn]), len(images))


def train(
    renders: Place,
    out: Place,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    size: int | None = None,
    holdout: float | None = None,
    split_seed: int | None = None,
    device: str = "auto",
    set: Mapping[str, Any] | Iterable[str] | None = None,
) -> Path:
    """Train on what `render` made, or resume the run in `out`. Returns the network's folder."""
    started, path, folder = time.monotonic(), as_path(renders), RunFolder(as_path(out))
    flags = {"minutes": minutes, "steps": steps, "seed": seed, "size": size, "holdout": holdout}
    given = gather(flags | {"split_seed": split_seed}, None, set or {})
    options = flatten(Pix2VoxSettings().model_dump(mode="json"), "settings.") | _DEFAULTS | given
    options |= {} if given.keys() & BUDGET else {"minutes": 10}
    request = validate(Request, {"runtime": {}} | nest(options), "Bad setting")
    settings = validate(Pix2VoxSettings, request.settings, "Bad setting")
    ranks, chosen = Ranks.join(choose_device(device))
    on, stored = Executor(chosen, request.runtime, ranks), folder.read_config()
    dataset, shapes = open_renders(path, request.framing, request.data)
    if stored is not None:
        changes = differences(stored, request, as_options(request))
        changes += ["the data differs"] if stored.data_fingerprint != dataset.fingerprint else []
        if changes:
            raise folder.holds_another_run(changes[:3])

    def build() -> Pix2Vox:
        torch.default_generator.manual_seed(derive_seed(request.seed))
        network = Pix2Vox(settings, request.framing.size)
        network.prepare(dataset.train, shapes)
        return network

    for note in dataset.notes:
        say(note)
    with training_in(folder, stored, on):
        planner = Planner(build, {"voxels": 1.0}, dataset.train, on, started)
        config = stored or planner.new_run(request, given, path, dataset.fingerprint)
        config = config.model_copy(update={"data_path": str(path.resolve()), "runtime": on.runtime})
        state = ShapeRun(folder, config, build(), dataset.train, on.device)
        run_stages(state, on, dataset.heldout or dataset.train)
    return folder.model
