"""What `train` would make of some data, without training."""

import base64
import copy
import html
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.cache.store import packs_folder
from unbraid.data.dataset import Dataset
from unbraid.data.imageset import ImageSet
from unbraid.data.sources.memory import DataLike, as_source
from unbraid.data.splits import duplicates_across
from unbraid.evaluation.metrics.sampling import even_sample
from unbraid.evaluation.verdict import data_cautions
from unbraid.files import AnyPath, as_path
from unbraid.hardware import choose_device
from unbraid.methods import MethodName, MethodSettings
from unbraid.nn.pretrained import DINOV2
from unbraid.outputs import output_file
from unbraid.pictures.files import PICTURE_SUFFIXES, png_bytes, save_picture
from unbraid.pictures.sheets import contact_sheet
from unbraid.sizes import SizeLike, parse_size, size_text
from unbraid.training.config import Preset
from unbraid.training.options import gather, resolve

_SHEET_COLUMNS, _SHEET_ROWS, _LISTED = 12, 8, 10


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """What `inspect` found. It prints as text, and a notebook shows the contact sheet too."""

    _found: dict[str, Any]
    sheet: Tensor
    """Some training images as the model would see them, 3 x H x W."""

    @property
    def cautions(self) -> list[str]:
        """Why the data is unlikely to give a useful model. Empty if there is no such sign."""
        return list(self._found["cautions"])

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._found)

    def __repr__(self) -> str:
        return "\n".join(_describe(self._found))

    def _repr_html_(self) -> str:
        picture = base64.b64encode(png_bytes(self.sheet)).decode()
        return (
            f"<pre>{html.escape(repr(self))}</pre>"
            f'<img alt="Contact sheet" src="data:image/png;base64,{picture}">'
        )


def inspect(
    data: DataLike,
    *,
    method: MethodName | MethodSettings | str | None = None,
    labels: AnyPath | Iterable[Any] | None = None,
    poses: AnyPath | Iterable[Any] | None = None,
    preset: Preset | None = None,
    size: SizeLike | None = None,
    device: str = "auto",
    holdout: float | None = None,
    split_seed: int | None = None,
    config: AnyPath | None = None,
    set: Mapping[str, Any] | Iterable[str] | None = None,
    find: bool | None = None,
    out: AnyPath | None = None,
    force: bool = False,
) -> Inspection:
    """Show what `train` would learn from with these options, and whether it is likely to work.

    The contact sheet is written to `out`, or else into the cache.
    """
    flags = {
        "method": method,
        "labels": labels if isinstance(labels, str | PathLike) else None,
        "poses": poses if isinstance(poses, str | PathLike) else None,
        "preset": preset,
        "size": size,
        "holdout": holdout,
        "split_seed": split_seed,
        "find": find,
    }
    options = gather(flags, None if config is None else as_path(config), set or {})
    path = packs_folder().parent / "contact-sheet.png"
    if out is not None:
        inputs = [data, config, options.get("data.labels"), options.get("data.poses")]
        path = output_file(out, PICTURE_SUFFIXES, inputs, force)
    chosen = choose_device(str(device))
    request, dataset = resolve(as_source(data, labels, poses), options, chosen)

    rows = even_sample(dataset.train, _SHEET_COLUMNS * _SHEET_ROWS, np.random.default_rng(0))
    sheet = contact_sheet(dataset.train.images(rows), min(_SHEET_COLUMNS, len(rows)))
    if dataset.left_out is not None:  # Below a red rule.
        some = dataset.left_out.images(range(min(len(dataset.left_out), 2 * _SHEET_COLUMNS)))
        below = contact_sheet(some, min(_SHEET_COLUMNS, len(rows)))
        rule = torch.tensor([0.85, 0.1, 0.1]).view(3, 1, 1).expand(-1, 6, sheet.shape[2])
        sheet = torch.cat(
            [sheet, rule, F.pad(below, (0, sheet.shape[2] - below.shape[2]), value=1.0)], dim=1
        )
    save_picture(sheet, path)
    plan = {
        "contact_sheet": str(path),
        "train": request.model_dump(mode="json") | {"device": str(chosen)},
        "downloads": sorted(
            {*request.method_settings().pretrained(), *[DINOV2] * bool(request.find)}
        ),
    }
    return Inspection(_findings(dataset) | plan, sheet)


def _findings(dataset: Dataset) -> dict[str, Any]:
    train, heldout = dataset.train, dataset.heldout
    return {
        "layout": dataset.layout,
        "images": len(dataset.everything),
        "splits": {"train": len(train), "heldout": len(heldout or ())},
        "set_aside": len(dataset.aside or ()),
        "classes": _class_sizes(train),
        "heldout_classes": _class_sizes(heldout) if heldout else {},
        "sizes": {f"{w}x{h}": count for (w, h), count in dataset.sizes.most_common()},
        "skipped": [{"file": name, "reason": reason} for name, reason in dataset.skipped],
        "duplicates_across_splits": duplicates_across(train, heldout) if heldout else [],
        "left_out": dataset.left_out.names if dataset.left_out else [],
        "notes": dataset.notes,
        "cautions": data_cautions(dataset),
    }


def _describe(found: dict[str, Any]) -> list[str]:
    plan, splits = found["train"], found["splits"]
    skipped = [f"{entry['file']}: {entry['reason']}" for entry in found["skipped"]]
    twins = [f"{held} is {trained}" for trained, held in found["duplicates_across_splits"]]
    length = "for the paper's number of epochs"
    if plan["minutes"] or plan["steps"]:
        length = f"for {plan['minutes']:g} minutes" if plan["minutes"] else f"{plan['steps']} steps"
    size, fit = size_text(parse_size(plan["framing"]["size"])), plan["framing"]["fit"]
    lines = [
        *found["notes"],
        f"Images: {found['images']:,} ({splits['train']:,} to train on, "
        f"{splits['heldout']:,} held out, {found['set_aside']:,} set aside)",
        *_listing("Classes to train on", [f"{k}: {n:,}" for k, n in found["classes"].items()]),
        *_listing("Different sizes", [f"{size}: {n:,}" for size, n in found["sizes"].items()]),
        *_listing("Skipped files", skipped),
        *_listing("Duplicates across splits", twins),
        f"Contact sheet: {found['contact_sheet']}"
        + " (below its red line are the photos left out)" * bool(found["left_out"]),
        f"train would run {plan['method']} with preset {plan['preset']} at {size} px (fit: {fit}) "
        f"on {plan['device']}, {length}. --json lists every setting.",
    ]
    if found["downloads"]:
        lines.append(f"It needs these pretrained weights: {', '.join(found['downloads'])}.")
    return lines + [f"Caution: {caution}" for caution in found["cautions"]]


def _class_sizes(images: ImageSet) -> dict[str, int]:
    counts = Counter([] if images.labels is None else images.labels.tolist())
    return {images.classes[number]: counts[number] for number in sorted(counts)}


def _listing(title: str, entries: list[str]) -> list[str]:
    more = [f"and {len(entries) - _LISTED:,} more"] if len(entries) > 2 * _LISTED else []
    listed = entries[:_LISTED] if more else entries
    return [f"{title}: {len(entries):,}", *(f"  {entry}" for entry in listed + more)]
