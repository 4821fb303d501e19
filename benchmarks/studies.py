"""What `results.py` trains and scores: the sections of docs/results.md."""

import json
from typing import NamedTuple


class Study(NamedTuple):
    data: str
    """An archive or folder in DATA, or a set of sets.py."""
    minutes: float | None
    """None where the options give --steps."""
    options: str
    runs: dict[str, str]
    metrics: str
    about: str = ""
    samples: int = 256
    codes_alone: bool = False
    """Train no detail stage, which the rivals lack."""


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
    "cars": Study(
        "cars3d.tar",
        5,
        UNSEEN,
        THREE,
        TRANSFER,
        "Cars3D (Reed et al., 2015): 163 cars to train on and 20 unseen, in 96 views each.",
    ),
    "chairs": Study(
        "chairs",
        5,
        "",
        methods("dismo"),
        TRANSFER,
        "The demo's chairs: 163 to train on and 30 unseen, in 24 views each.",
    ),
    "hard": Study(
        "hard-chairs",
        5,
        "",
        methods("kin", "lord"),
        TRANSFER,
        "The same chairs in eight shared colourings. Each view is in one of six scenes, whose "
        "backdrop and light a translation must take from its content image.",
    ),
    "clutter": Study(
        "cluttered-cars",
        5,
        "--poses {}.png",
        methods("kin", "lord"),
        "probes",
        "Cars3D's cars on pieces of photographs. `benchmarks/clutter.py` scores their transfer.",
    ),
    "untuned": Study(
        "modelnet",
        5,
        "",
        methods("kin", "lord"),
        TRANSFER,
        "ModelNet's chairs (Wu et al., 2015) on a blue backdrop: 60 to train on and 20 unseen, in "
        "40 views each. No setting was chosen on this set.",
    ),
    "many": Study(
        "many-chairs",
        None,
        "--steps 2000",
        methods("kin", "lord") | varied("kin", {"kin-random": "codes.series=false"}),
        TRANSFER,
        "3,000 of the demo's chairs to train on and 30 unseen, in 12 views each. `kin-random` has "
        "`codes.series=false`.",
        codes_alone=True,
    ),
    "market": Study(
        "Market-1501-v15.09.15",
        None,
        "--steps 2500",
        methods("kin", "dismo"),
        "reconstruction_l1,mirror",
        "Market-1501 (Zheng et al., 2015) at 64x128. `benchmarks/market.py` re-identifies them.",
        codes_alone=True,
    ),
    "cats": Study(
        "cats",
        5,
        "--holdout 0.1",
        methods("dismo"),
        "swaps,mirror,fid,same_object",
        "AFHQ's cats (Choi et al., 2020), each seen once: 1,800 to train on and 200 unseen.",
    ),
    "shoes": Study(
        "edges2shoes.tar",
        5,
        "",
        methods("dismo"),
        "target_accuracy",
        "edges2shoes (Isola et al., 2017): both halves of 1,000 pairs, and 200 unseen pairs.",
    ),
    "animals": Study(
        "animal_faces.tar",
        10,
        ANIMALS,
        methods("overlord"),
        "fid,target_accuracy,source_leakage",
        "Animal faces (Si and Zhu, 2012): the 13 species that face the camera, with 1,144 images "
        "to train on and 287 held out.",
    ),
    "people": Study(
        "celeba.tar",
        10,
        UNSEEN,
        methods("kin", "lord", "overlord"),
        "transfer,faces",
        "CelebA (Liu et al., 2015): 160 people to train on and 20 unseen, with 30 photos each.",
    ),
    "male": Study(
        "celeba.tar",
        30,
        f"{MALE} --size 128",
        methods("overlord"),
        "translation",
        "The same people by the attribute `Male`, at 128 px.",
    ),
}

_PLAIN = (  # The paper's module and priors alone.
    "content_capacity.weight=0 style_capacity.weight=0 content_noise=0 style_noise=0 start=random"
)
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
        None,
        f"{UNSEEN} {_SMALL} --steps 3000",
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
                "dismo": "",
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
STUDIES = HEADLINE | {name: study._replace(codes_alone=True) for name, study in PAPERS.items()}
GROUPS = {"headline": list(HEADLINE), "papers": list(PAPERS)}
