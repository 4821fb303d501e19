"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    Path, Argument(metavar="DATA", help="A folder of images, an archive, or a known data set.")
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A run folder, or its model folder.")]
Labels = Annotated[
    str | None,
    Option(metavar="L", help="none, folders:DEPTH or FILE:COLUMN. Default: the images' folders."),
]
Poses = Annotated[
    str | None, Option(metavar="L", help="FILE:COLUMNS that are equal for images in one pose.")
]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Force = Annotated[bool, Option("--force", help="Overwrite existing output files.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
