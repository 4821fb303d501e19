"""The `translate`, `grid` and `encode` commands."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from unbraid.cli import options as o

Content = Annotated[
    list[Path], Option(metavar="PATH", help="An image or folder that gives the pose. Repeatable.")
]
_STYLE_HELP = "An image or folder that gives all the rest. Repeatable."


def translate(
    model: o.ModelPath,
    content: Content,
    out: Annotated[Path, Option(metavar="DIR|FILE.gif", help="Where to write.")],
    style: Annotated[list[Path] | None, Option(metavar="PATH", help=_STYLE_HELP)] = None,
    to: Annotated[str | None, Option(metavar="CLASS", help="A class that was trained on.")] = None,
    samples: Annotated[int, Option(min=1, max=10_000, help="How many styles of the class.")] = 1,
    only: Annotated[
        str | None, Option(metavar="style|label", help="Take this code alone; keep the others.")
    ] = None,
    strength: Annotated[float, Option(help="How far to go: 0 changes nothing.")] = 1.0,
    average: Annotated[
        bool, Option("--average", help="Treat the style images as examples of one new class.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="Decides which of a class's styles are used.")] = 0,
    force: o.Force = False,
    device: o.Device = "auto",
) -> None:
    """Redraw every content image in every style."""
    from unbraid.api import load
    from unbraid.apps.translate import translate_files

    count = translate_files(
        load(model, device),
        content,
        out,
        style=style or (),
        to=to,
        samples=samples,
        only=only,
        strength=strength,
        average=average,
        seed=seed,
        force=force,
    )
    echo(f"Wrote {count:,} translations to {out}")


def grid(
    model: o.ModelPath,
    content: Content,
    style: Annotated[list[Path], Option(metavar="PATH", help=_STYLE_HELP)],
    out: Annotated[Path, Option(metavar="FILE.png", help="Where to write.")],
    limit: Annotated[int, Option(min=1, max=100, help="The most columns, and rows.")] = 16,
    force: o.Force = False,
    device: o.Device = "auto",
) -> None:
    """Draw one picture of content images across and style images down."""
    from unbraid.api import load
    from unbraid.apps.grid import write_grid

    write_grid(load(model, device), content, style, out, limit=limit, force=force)
    echo(f"Wrote {out}")


def encode(
    model: o.ModelPath,
    data: o.Data,
    out: Annotated[Path, Option(metavar="FILE.npz", help="Where to write.")],
    force: o.Force = False,
    device: o.Device = "auto",
) -> None:
    """Save every image's codes as NumPy arrays."""
    from unbraid.api import load
    from unbraid.apps.encode import encode_files

    count = encode_files(load(model, device), data, out, force)
    echo(f"Wrote the codes of {count:,} images to {out}")
