"""Fitting Pix2Vox, on the loop that trains every method."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unbraid.apps.views import distinct_contents
from unbraid.codes import Codes
from unbraid.console import say
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path
from unbraid.hardware import choose_device
from unbraid.model import Model, as_model
from unbraid.model.folder import CONFIG, WEIGHTS
from unbraid.pictures.resizing import resized
from unbraid.pictures.sheets import contact_sheet
from unbraid.settings import flatten, nest, validate
from unbraid.shape.drawing import draw
from unbraid.shape.folder import METHOD, ShapeConfig, open_renders
from unbraid.shape.pix2vox import THRESHOLD, Pix2Vox, Pix2VoxSettings
from unbraid.shape.reconstruction import GENERATED_VIEWS
from unbraid.sizes import SizeLike, size_of
from unbraid.storage import write_json, write_tensors
from unbraid.training.config import Request
from unbraid.training.launch import Launch
from unbraid.training.loop import run_stages
from unbraid.training.options import gather, method_part, overlay
from unbraid.training.plan import Planner
from unbraid.training.state import RunState
from unbraid.training.stepper import derive_seed

_DEFAULTS = {
    "method": METHOD,
    "preset": "small",
    "framing.size": 64,
    "data.holdout": 0.1,
    "minutes": 10,
}


class ShapeRun(RunState[Pix2Vox]):
    def export(self) -> None:
        config, folder = self.config, self.folder.model
        shape_config = ShapeConfig(
            framing=config.framing,
            settings=self.method.settings,
            steps=self.step,
            planned_steps=config.total,
        )
        write_tensors(folder / WEIGHTS, self.method.state_dict())
        write_json(folder / CONFIG, shape_config.model_dump(mode="json"))

    @torch.no_grad()
    def preview(self, images: Tensor) -> Tensor:
        grids = (self.method(images[None].to(self.device)) > THRESHOLD).cpu().numpy()
        drawn = [draw(grid, [30], 20, images.shape[-1]) for grid in grids]
        return contact_sheet(torch.cat([images, *drawn]), len(images))


@torch.no_grad()
def _generated(model: Model, contents: Tensor, images: Tensor) -> Tensor:
    """From the codes alone, and on the device, since it runs in every step."""
    module, size = model.module, size_of(*images.shape[:1:-1])
    codes = module.encode(resized(images, model.framing.size))
    views = (codes.replace(content=content[None]).broadcast() for content in contents)
    drawn = module.decode(Codes.concatenate(list(views))).float()
    return resized(drawn, size).unflatten(0, (len(contents), -1))


def train(
    renders: AnyPath,
    out: AnyPath,
    *,
    model: Model | AnyPath | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    size: SizeLike | None = None,
    holdout: float | None = None,
    split_seed: int | None = None,
    device: str = "auto",
    set: Mapping[str, Any] | Iterable[str] | None = None,
) -> Path:
    """Train on what `render` made, or resume the run in `out`. Returns the network's folder.

    With `model`, the network also learns to use the views that this model generates.
    """
    flags = {"minutes": minutes, "steps": steps, "seed": seed, "size": size, "holdout": holdout}
    options = gather(flags | {"split_seed": split_seed}, None, set or {})
    viewer = None
    if model is not None:
        model = as_model(model, device)
        viewer = partial(
            _generated, model, distinct_contents(model, GENERATED_VIEWS).to(model.device)
        )
        options["settings.generated_by"] = model.checksum()
    path, launch = as_path(renders), Launch(as_path(out), options, choose_device(device))
    defaults = flatten(Pix2VoxSettings().model_dump(mode="json"), "settings.") | _DEFAULTS
    if launch.stored is not None and launch.stored.method != METHOD:
        raise launch.folder.holds_another_run([f"its method is {launch.stored.method}"])
    defaults = launch.stored_options() or defaults
    request = validate(Request, {"runtime": {}} | nest(overlay(defaults, options)), "Bad setting")
    settings = validate(Pix2VoxSettings, request.settings, "Bad setting")
    settings.refuse_unused(method_part(options), method_part(defaults))
    if settings.generated_by is not None and model is None:
        raise UnbraidError(f"{out} was begun with --model. Give the same one again.")
    dataset, shapes = open_renders(path, request.framing, request.data)
    launch.check_same_run(request, dataset.fingerprint)

    def build() -> Pix2Vox:
        torch.default_generator.manual_seed(derive_seed(request.seed))
        network = Pix2Vox(settings, request.framing.size)
        network.prepare(dataset.train, shapes, viewer)
        return network

    for note in dataset.notes:
        say(note)
    with launch.holding(request) as on:
        planner = Planner(build, {"voxels": 1.0}, dataset.train, on, launch.started)
        config = launch.config(planner, request, path, dataset.fingerprint)
        plan = planner.ready(config)
        state = ShapeRun(launch.folder, config, build(), dataset.train, on.device)
        run_stages(state, plan, dataset.heldout or dataset.train)
    return launch.folder.model
