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
    "cars": Study("cars3d.tar", 5, UNSEEN, methods("kin", "lord"), TRANSFER),
    "chairs": Study(CHAIRS, 1.5, "", THREE, TRANSFER),
    "hard": Study(HARD_CHAIRS, 2.5, "", THREE, TRANSFER),
    "people": Study("celeba.tar", 4, UNSEEN, methods("overlord", "lord"), "transfer,faces"),
    "strangers": Study("celeba.tar", 1.5, UNSEEN, methods("kin", "dismo"), "faces"),
    "cats": Study(CATS, 1.5, "--holdout 0.1", methods("kin", "dismo"), "swaps,fid"),
    "shoes": Study("edges2shoes.tar", 1.5, "", methods("kin", "dismo"), "target_accuracy"),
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
    ),
    "male": Study(
        "celeba.tar", 4, MALE, methods("overlord"), "target_accuracy,source_leakage,faces"
    ),
}

_DISMO_RIVALS = methods("drnet", "cyclevae", "lord", "factorvae", "dismo", "kin")
_PLAIN = "content_capacity.weight=0 style_capacity.weight=0"
_SMALL = "--size 32"
PAPERS = {
    "weights-cars": Study(
        "cars3d.tar",
        3,
        f"{UNSEEN} {_SMALL}",
        sweep("factorvae", "correlation_weight", 1.6, 6.4, 25)
        | sweep("cyclevae", "reverse_weight", 0.01, 0.1, 1)
        | sweep("drnet", "confusion_weight", 0.01, 0.1, 1),
        "reconstruction_l1,transfer_l1",
    ),
    "weights-male": Study(
        "celeba.tar",
        3,
        f"{MALE} {_SMALL}",
        sweep("funit", "adversarial.weight", 0.1, 0.3, 1)
        | sweep("stargan2", "adversarial.weight", 0.04, 0.12, 0.4)
        | sweep("fader", "confusion_weight", 0.01, 0.03, 0.1)
        | sweep("lord", "style_clusters", 4, 16, 64),
        "reconstruction_l1,target_accuracy",
    ),
    "dismo-cars": Study("cars3d.tar", 3, f"{UNSEEN} {_SMALL}", _DISMO_RIVALS, TRANSFER),
    "dismo-celeba": Study(
        "celeba.tar",
        3,
        f"{UNSEEN} {_SMALL}",
        _DISMO_RIVALS | methods("funit", "overlord"),
        f"{TRANSFER},faces",
    ),
    "dismo-ablations": Study(
        "cars3d.tar",
        3,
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
                "bottleneck": "",
                "instance": f"instance.weight=0.001 {_PLAIN}",
                "content-32": "content_size=32",
                "style-256": "style_size=256",
            },
        ),
        TRANSFER,
    ),
    "overlord-animals": Study(
        "animal_faces.tar",
        3,
        f"{ANIMALS} {_SMALL}",
        methods("lord")
        | varied("lord", {"lord-clusters": "style_clusters=16"})
        | methods("stargan2", "funit")
        | varied("overlord", {"no-style": "style=none", "no-adversary": "adversarial.weight=0"})
        | methods("overlord"),
        TRANSLATION,
    ),
    "overlord-male": Study(
        "celeba.tar",
        3,
        f"{MALE} {_SMALL}",
        methods("fader", "overlord"),
        "reconstruction_l1,target_accuracy,fid",
    ),
}
STUDIES = HEADLINE | PAPERS
GROUPS = {"headline": list(HEADLINE), "papers": list(PAPERS)}
