"""What `train` would make of some data, without training."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unbraid.data.grouping import round_robin
from unbraid.data.imageset import ImageSet
from unbraid.data.splits import duplicates_across
from unbraid.pictures.files import save_picture
from unbraid.pictures.sheets import contact_sheet
from unbraid.training.options import Options, resolve

_SHEET_COLUMNS, _SHEET_ROWS, _LISTED = 12, 8, 10


def inspect_data(data: Path, given: Options, device: torch.device, sheet: Path) -> dict[str, Any]:
    """The findings, as JSON values. The contact sheet is written to `sheet`."""
    request, dataset = resolve(data, given, device)
    train, heldout = dataset.train, dataset.heldout
    order = round_robin(np.random.default_rng(0).permutation(len(train)), train.labels)
    shown = train.images(np.sort(order[: _SHEET_COLUMNS * _SHEET_ROWS]))
    save_picture(contact_sheet(shown, min(_SHEET_COLUMNS, len(shown))), sheet)
    return {
        "layout": dataset.layout,
        "images": len(dataset.everything),
        "splits": {"train": len(train), "heldout": len(heldout) if heldout else 0},
        "classes": _class_sizes(train),
        "heldout_classes": _class_sizes(heldout) if heldout else {},
        "sizes": {f"{w}x{h}": count for (w, h), count in dataset.sizes.most_common()},
        "skipped": [{"file": name, "reason": reason} for name, reason in dataset.skipped],
        "duplicates_across_splits": duplicates_across(train, heldout) if heldout else [],
        "notes": dataset.notes,
        "contact_sheet": str(sheet),
        "train": request.model_dump(mode="json") | {"device": str(device)},
        "downloads": sorted(set(request.method_settings().pretrained())),
    }


def describe(found: dict[str, Any]) -> str:
    """The findings for a reader."""
    plan, splits = found["train"], found["splits"]
    skipped = [f"{entry['file']}: {entry['reason']}" for entry in found["skipped"]]
    twins = [f"{held} is {trained}" for trained, held in found["duplicates_across_splits"]]
    length = "for the paper's number of epochs"
    if plan["minutes"] or plan["steps"]:
        length = f"for {plan['minutes']:g} minutes" if plan["minutes"] else f"{plan['steps']} steps"
    lines = [
        *found["notes"],
        f"Images: {found['images']:,} ({splits['train']:,} to train on, "
        f"{splits['heldout']:,} held out)",
        *_listing("Classes to train on", [f"{k}: {n:,}" for k, n in found["classes"].items()]),
        *_listing("Different sizes", [f"{size}: {n:,}" for size, n in found["sizes"].items()]),
        *_listing("Skipped files", skipped),
        *_listing("Duplicates across splits", twins),
        f"Contact sheet: {found['contact_sheet']}",
        f"train would run {plan['method']} with preset {plan['preset']} at "
        f"{plan['framing']['size']} px (fit: {plan['framing']['fit']}) on {plan['device']}, "
        f"{length}. --json lists every setting.",
    ]
    if found["downloads"]:
        lines.append(f"It needs these pretrained weights: {', '.join(found['downloads'])}.")
    return "\n".join(lines)


def _class_sizes(images: ImageSet) -> dict[str, int]:
    counts = Counter([] if images.labels is None else images.labels.tolist())
    return {images.classes[number]: counts[number] for number in sorted(counts)}


def _listing(title: str, entries: list[str]) -> list[str]:
    more = [f"and {len(entries) - _LISTED:,} more"] if len(entries) > 2 * _LISTED else []
    listed = entries[:_LISTED] if more else entries
    return [f"{title}: {len(entries):,}", *(f"  {entry}" for entry in listed + more)]
