"""What `results.py` trains and scores: the sections of docs/results.md."""

import json
from typing import NamedTuple

CHAIRS, HARD_CHAIRS, CATS = "chairs", "hard-chairs", "cats"


class Study(NamedTuple):
    data: str
    """An archive in DATA, or a set that results.py makes."""
    minutes: float
    options: str
    runs: dict[str, str]
    metrics: str
    samples: int = 256


def methods(*names: str) -> dict[str, str]:
    return {name: f"--method {name}" for name in names}


def varied(method: str, changes: dict[str, str]) -> dict[str, str]:
    """Runs of one method, each with some settings changed."""
    return {
        name: " ".join([f"--method {method}", *(f"--set {change}" for change in some.split())])
        for name, some in changes.items()
    }


def sweep(method: str, setting: str, *values: float) -> dict[str, str]:
    return varied(method, {f"{method}-{value:g}": f"{setting}={value}" for value in values})


_FACING = "Bear Cat Cow Deer Dog Lion Monkey Mouse Panda Rabbit Sheep Tiger Wolf"
_SPECIES = json.dumps([f"{name}Head" for name in _FACING.split()], separators=(",", ":"))
ANIMALS = f"--holdout 0.2 --set data.classes={_SPECIES}"
UNSEEN = "--holdout 0.11"
MALE = f"--labels list_attr_celeba.txt:Male {UNSEEN}"
TRANSFER, TRANSLATION = "reconstruction_l1,transfer,probes", "reconstruction_l1,probes,translation"
THREE = methods("kin", "dismo", "lord")

HEADLINE = {
    "cars": Study("cars3d.tar", 15, UNSEEN, methods("kin", "lord"), TRANSFER),
    "chairs": Study(CHAIRS, 15, "", THREE, TRANSFER),
    "hard": Study(HARD_CHAIRS, 15, "", THREE, TRANSFER),
    "people": Study("celeba.tar", 4, UNSEEN, methods("overlord", "lord"), "transfer,faces"),
    "strangers": Study("celeba.tar", 15, UNSEEN, methods("kin", "dismo"), "faces"),
    "cats": Study(CATS, 15, "--holdout 0.1", methods("kin", "dismo"), "swaps,fid"),
    "shoes": Study("edges2shoes.tar", 15, "", methods("kin", "dismo"), "target_accuracy"),
    "animals": Study(
        "animal_faces.tar",
        10,
        ANIMALS,
        # Without synthesis, as many steps of `codes` as the full run had.
        methods("overlord")
        | {"no-synthesis": "--method overlord --steps 3066 --set synthesis.share=0"},
        "swaps,mirror,probes,translation",
    ),
    "designs": Study(
        "animal_faces.tar",
        0,
        f"{ANIMALS} --size 32 --steps 1200",
        varied(
            "overlord",
            {
                "default": "",
                "conv-discriminator": "adversarial.kind=stylegan2 adversarial.rate=4e-3",
            },
        ),
        "reconstruction_l1,fid,target_accuracy",
        samples=104,
    ),
    "male": Study(
        "celeba.tar", 4, MALE, methods("overlord"), "target_accuracy,source_leakage,faces"
    ),
}

_PLAIN = "content_capacity.weight=0 style_capacity.weight=0"
_SMALL, _MINUTES = "--size 32", 1.25
PAPERS = {
    "dismo-cars": Study(
        "cars3d.tar",
        _MINUTES,
        f"{UNSEEN} {_SMALL}",
        sweep("drnet", "confusion_weight", 0.01, 0.1, 1)
        | sweep("cyclevae", "reverse_weight", 0.01, 0.1, 1)
        | methods("lord")
        | sweep("factorvae", "correlation_weight", 1.6, 6.4, 25)
        | methods("dismo", "kin"),
        TRANSFER,
    ),
    "dismo-celeba": Study(
        "celeba.tar",
        _MINUTES,
        f"{UNSEEN} {_SMALL}",
        methods("drnet", "cyclevae", "lord")
        | sweep("funit", "adversarial.weight", 1)
        | methods("overlord", "factorvae", "dismo", "kin"),
        f"{TRANSFER},faces",
    ),
    "dismo-ablations": Study(
        "cars3d.tar",
        _MINUTES,
        f"{UNSEEN} {_SMALL}",
        varied(
            "dismo",
            {
                "concatenate": f"module=concatenate prior=none {_PLAIN}",
                "single-none": f"module=single prior=none {_PLAIN}",
                "single-discriminator": f"module=single prior=discriminator {_PLAIN}",
                "single-likelihood": f"module=single prior=likelihood {_PLAIN}",
                "single-l2": f"module=single prior=l2 {_PLAIN}",
                "single-norm": f"module=single {_PLAIN}",
                "multiple": _PLAIN,
                "instance": f"instance.weight=0.001 {_PLAIN}",
                "content-32": "content_size=32",
                "style-256": "style_size=256",
            },
        ),
        TRANSFER,
    ),
    "overlord-animals": Study(
        "animal_faces.tar",
        _MINUTES,
        f"{ANIMALS} {_SMALL}",
        methods("lord")
        | sweep("lord", "style_clusters", 4, 16, 64)
        | sweep("stargan2", "adversarial.weight", 0.04, 0.12, 0.4)
        | sweep("funit", "adversarial.weight", 0.1, 0.3, 1)
        | varied("overlord", {"no-style": "style=none", "no-adversary": "adversarial.weight=0"})
        | methods("overlord"),
        TRANSLATION,
        samples=130,
    ),
    "overlord-male": Study(
        "celeba.tar",
        _MINUTES,
        f"{MALE} {_SMALL}",
        sweep("fader", "confusion_weight", 0.01, 0.03, 0.1) | methods("overlord"),
        "reconstruction_l1,target_accuracy,fid",
    ),
}
STUDIES = HEADLINE | PAPERS
GROUPS = {"headline": list(HEADLINE), "papers": list(PAPERS)}
