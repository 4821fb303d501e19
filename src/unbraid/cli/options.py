"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    Path, Argument(metavar="DATA", help="A folder of images, an archive, or a known data set.")
]
ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="A run or model folder, a .zip, or hf://USER/NAME.")
]
Labels = Annotated[
    str | None,
    Option(
        metavar="L",
        help="none, folders:DEPTH, [FILE:]COLUMN, or a pattern of file names such as "
        "'{label}_#.jpg'. Default: the images' folders.",
    ),
]
Poses = Annotated[
    str | None,
    Option(
        metavar="L",
        help="[FILE:]COLUMNS that are equal for images in one pose, or a pattern of file "
        "names such as 'obj{label}__{pose}.png'.",
    ),
]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Force = Annotated[bool, Option("--force", help="Overwrite existing output files.")]
NoFind = Annotated[bool, Option("--no-find", help="Take the pictures as they are framed.")]
NoDetail = Annotated[
    bool, Option("--no-detail", help="Draw from the codes alone, without the photo's own pixels.")
]
FitSteps = Annotated[
    int, Option(min=0, max=10_000, help="Fit each picture's codes to it for so many steps. Slow.")
]
ResultSize = Annotated[
    str | None, Option(metavar="PIXELS|WxH", help="Of each result. Default: the model's.")
]
Subject = Annotated[
    int,
    Option(metavar="N", min=1, help="Of several subjects in a picture, the Nth most prominent."),
]
Find = Annotated[
    bool | None,
    Option(
        "--find/--no-find",
        help="Learn the subject, and crop uncropped photos to it. Default: yes, except in tiny.",
        show_default=False,
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]

Method = Annotated[
    str | None, Option(help="kin, dismo, lord, overlord or a baseline. Default: by the labels.")
]
Preset = Annotated[
    str | None, Option(help="tiny, small, base or paper. Default: what suits the device.")
]
Size = Annotated[str | None, Option(metavar="PIXELS|WxH", help="The size of the model's images.")]
Holdout = Annotated[
    float | None, Option(metavar="FRACTION", help="The share to keep out of training.")
]
SplitSeed = Annotated[int | None, Option(help="Decides which images are held out.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="TOML, or a run's config.json.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
Minutes = Annotated[float | None, Option(help="The time for all stages together.")]
Steps = Annotated[int | None, Option(help="The steps of all stages together.")]
Seed = Annotated[int | None, Option(help="Decides the start, the order and the noise.")]
