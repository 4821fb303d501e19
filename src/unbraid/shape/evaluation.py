"""How near reconstructions of unseen objects are to their true voxels."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from torch import Tensor

from unbraid.apps.views import distinct_contents
from unbraid.console import progress_bar, say
from unbraid.data.grouping import members
from unbraid.data.imageset import ImageSet
from unbraid.errors import UnbraidError
from unbraid.evaluation.metrics.score import Score, bootstrap
from unbraid.evaluation.precision import full_float32
from unbraid.files import AnyPath, as_path
from unbraid.hardware import choose_device
from unbraid.model import Model, as_model
from unbraid.shape.folder import load_network, open_renders
from unbraid.shape.pix2vox import THRESHOLD, iou
from unbraid.shape.reconstruction import GENERATED_VIEWS, predict, with_generated_views
from unbraid.shape.rendering import unpacked
from unbraid.training.folder import RunFolder

_MOST_OBJECTS, _PHOTOS_EACH = 500, 3


@full_float32()
def evaluate(
    run: AnyPath,
    *,
    model: Model | AnyPath | None = None,
    views: int = GENERATED_VIEWS,
    device: str = "auto",
) -> dict[str, Score]:
    """Mean IoU on the run's held-out objects, by what the network is shown.

    `single_view` is one photo. `true_views` adds `views` real views and, with `model`,
    `generated_views` adds as many of its own. `mean_shape` ignores the photo.
    """
    if views < 1:
        raise UnbraidError(f"--views is {views}, and must be 1 or more.")
    network, _ = load_network(as_path(run), choose_device(device))
    trained, held, shapes = _data_of(as_path(run))
    assert held.labels is not None and trained.labels is not None
    objects = members(held.labels)
    if model is not None:
        model = as_model(model, device)
        contents = distinct_contents(model, views)
        seen = np.isin(held.hashes, model.training_hashes)
        objects = {label: rows for label, rows in objects.items() if not seen[rows].any()}
        if not objects:
            raise UnbraidError(
                "The model was trained on the held-out objects. Train it on the same renders, "
                "with the same --holdout and --split-seed."
            )
        if seen.any():
            say(f"Scoring only the {len(objects):,} objects that the model was not trained on.")

    random, scores, units = np.random.default_rng(0), defaultdict(list), []
    known = unpacked(shapes[random.permutation(np.unique(trained.labels))[:_MOST_OBJECTS]]).bool()
    average = _best_constant(network.mean_shape.cpu(), known)
    with progress_bar() as bar:
        for label in bar.track(random.permutation(list(objects))[:_MOST_OBJECTS]):
            rows, truth = objects[label], unpacked(shapes[label][None]).bool()
            spread = np.unique(np.arange(views + 1) * len(rows) // (views + 1))
            for first in random.permutation(len(rows))[:_PHOTOS_EACH]:
                real = held.images(np.roll(rows, -first)[spread])
                shown = {"single_view": real[:1], "true_views": real}
                if model is not None:
                    shown["generated_views"] = with_generated_views(model, real[:1], contents)
                made = {name: predict(network, seen) > THRESHOLD for name, seen in shown.items()}
                for name, voxels in ({"mean_shape": average} | made).items():
                    scores[name].append(float(iou(voxels[None], truth)))
                units.append(label)
    values = {name: np.array(found) for name, found in scores.items()}
    if model is not None:  # Paired, so its interval is narrower than those of its terms.
        values["generated_less_single"] = values["generated_views"] - values["single_view"]
    return {name: bootstrap([found], [np.array(units)], least=-1) for name, found in values.items()}


def _data_of(run: Path) -> tuple[ImageSet, ImageSet, Tensor]:
    folder = RunFolder(run if (run / "metrics.jsonl").exists() else run.resolve().parent)
    config = folder.read_config() if folder.metrics.exists() else None
    if config is None or config.data_path is None:
        raise UnbraidError(f"{run} is not in its run folder, which knows the held-out objects.")
    dataset, shapes = open_renders(Path(config.data_path), config.framing, config.data)
    if dataset.fingerprint != config.data_fingerprint:
        raise UnbraidError(f"{config.data_path} has changed since {run} was trained. Restore it.")
    trained, held = dataset.train, dataset.heldout
    if held is None or np.isin(held.labels, trained.labels).any():  # type: ignore[arg-type]
        raise UnbraidError(
            f"{run} held out no whole objects. That takes --holdout, and 30 or more objects."
        )
    return trained, held, shapes


def _best_constant(mean_shape: Tensor, known: Tensor) -> Tensor:
    """The mean shape at the threshold that suits the training objects best."""
    choices = [mean_shape > threshold for threshold in np.arange(0.05, 0.6, 0.05)]
    return max(choices, key=lambda choice: float(iou(choice[None], known).mean()))
