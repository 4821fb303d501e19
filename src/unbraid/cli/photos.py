"""The `repose` and `edit` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import unbraid
from unbraid.cli import options as o

Photo = Annotated[Path, Argument(metavar="PHOTO", help="A photo, or a folder of them.")]
Strength = Annotated[float, Option(help="How far to go. 0 gives the photo back.")]


def repose(
    model: o.ModelPath,
    photo: Photo,
    like: Annotated[
        Path, Option(metavar="PATH", help="A picture, a folder or a video that shows the pose.")
    ],
    out: Annotated[
        Path, Option(metavar="FILE|DIR", help="A picture or a folder. For a video, .mp4 or .gif.")
    ],
    also: Annotated[
        list[Path] | None,
        Option(metavar="PHOTO", help="The same subject from another side. Repeatable."),
    ] = None,
    strength: Strength = 1.0,
    force: o.Force = False,
    no_find: o.NoFind = False,
    subject: o.Subject = 1,
    device: o.Device = "auto",
) -> None:
    """Give back a whole photo with its subject in another pose, or animate it."""
    count = unbraid.repose(
        unbraid.load(model, device),
        photo,
        like=like,
        out=out,
        also=also or (),
        strength=strength,
        force=force,
        find=not no_find,
        subject=subject,
    )
    echo(f"Wrote {out}" if count == 1 else f"Wrote {count:,} pictures to {out}")


def edit(
    model: o.ModelPath,
    photo: Photo,
    to: Annotated[
        list[str], Option(metavar="CLASS", help="A class or attribute to give it. Repeatable.")
    ],
    out: Annotated[Path, Option(metavar="FILE|DIR", help="A picture or a folder.")],
    strength: Strength = 1.0,
    force: o.Force = False,
    no_find: o.NoFind = False,
    subject: o.Subject = 1,
    device: o.Device = "auto",
) -> None:
    """Give back a whole photo with an attribute of its subject changed."""
    count = unbraid.edit(
        unbraid.load(model, device),
        photo,
        to=to,
        out=out,
        strength=strength,
        force=force,
        find=not no_find,
        subject=subject,
    )
    echo(f"Wrote {out}" if count == 1 else f"Wrote {count:,} pictures to {out}")
