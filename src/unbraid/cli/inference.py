"""The `translate`, `grid`, `encode` and `crop` commands."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Option, echo

import unbraid
from unbraid.cli import options as o

Content = Annotated[
    list[Path], Option(metavar="PATH", help="An image or folder that gives the pose. Repeatable.")
]
_STYLE_HELP = "An image or folder that gives all the rest. Repeatable."


def translate(
    model: o.ModelPath,
    content: Content,
    out: Annotated[
        Path,
        Option(
            metavar="DIR|FILE", help="A folder, a .gif or .webp, or for one picture a .png or .jpg."
        ),
    ],
    style: Annotated[list[Path] | None, Option(metavar="PATH", help=_STYLE_HELP)] = None,
    to: Annotated[
        list[str] | None, Option(metavar="CLASS", help="A class that was trained on. Repeatable.")
    ] = None,
    samples: Annotated[int, Option(min=1, max=10_000, help="How many styles of the class.")] = 1,
    only: Annotated[
        str | None, Option(metavar="style|label", help="Take this code alone; keep the others.")
    ] = None,
    strength: Annotated[float, Option(help="How far to go, from the content image (0).")] = 1.0,
    average: Annotated[
        bool, Option("--average", help="Treat the style images as examples of one new class.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="Decides which of a class's styles are used.")] = 0,
    force: o.Force = False,
    size: o.ResultSize = None,
    no_detail: o.NoDetail = False,
    keep_backdrop: Annotated[
        bool, Option("--keep-backdrop", help="Keep the content image around the subject.")
    ] = False,
    fit_steps: o.FitSteps = 0,
    no_find: o.NoFind = False,
    subject: o.Subject = 1,
    device: o.Device = "auto",
) -> None:
    """Redraw every content image in every style. The same command resumes."""
    count = unbraid.translate(
        unbraid.load(model, device).fitting(fit_steps),
        content,
        style or None,
        out=out,
        to=to or None,
        samples=samples,
        only=cast(Any, only),
        strength=strength,
        average=average,
        seed=seed,
        force=force,
        size=size,
        detail=not no_detail,
        keep_backdrop=keep_backdrop,
        find=not no_find,
        subject=subject,
    )
    echo(f"Wrote {count:,} translations to {out}")


def grid(
    model: o.ModelPath,
    content: Content,
    style: Annotated[list[Path], Option(metavar="PATH", help=_STYLE_HELP)],
    out: Annotated[Path, Option(metavar="FILE", help="A .png, .jpg, .webp or .gif.")],
    limit: Annotated[int, Option(min=1, max=100, help="The most columns, and rows.")] = 16,
    force: o.Force = False,
    size: o.ResultSize = None,
    no_detail: o.NoDetail = False,
    fit_steps: o.FitSteps = 0,
    no_find: o.NoFind = False,
    subject: o.Subject = 1,
    device: o.Device = "auto",
) -> None:
    """Draw one picture of content images across and style images down."""
    unbraid.grid(
        unbraid.load(model, device).fitting(fit_steps),
        content,
        style,
        limit=limit,
        out=out,
        force=force,
        size=size,
        detail=not no_detail,
        find=not no_find,
        subject=subject,
    )
    echo(f"Wrote {out}")


def encode(
    model: o.ModelPath,
    data: o.Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .npz or a .csv.")],
    labels: o.Labels = None,
    force: o.Force = False,
    fit_steps: o.FitSteps = 0,
    no_find: o.NoFind = False,
    subject: o.Subject = 1,
    device: o.Device = "auto",
) -> None:
    """Save every image's codes, as NumPy arrays or as a table."""
    codes = unbraid.encode(
        unbraid.load(model, device).fitting(fit_steps),
        data,
        out,
        labels=labels,
        force=force,
        find=not no_find,
        subject=subject,
    )
    echo(f"Wrote the codes of {len(codes):,} images to {out}")


def crop(
    data: o.Data,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")],
    like: Annotated[
        Path | None,
        Option(
            metavar="MODEL|IMAGE",
            help="Frame as this does. Default: around whatever the images have in common.",
        ),
    ] = None,
    size: Annotated[
        str | None, Option(metavar="PIXELS|WxH", help="Of the crops. Default: the model's, or 256.")
    ] = None,
    subject: o.Subject = 1,
    force: o.Force = False,
    device: o.Device = "auto",
) -> None:
    """Cut each image's subject out, and list the boxes in crops.csv."""
    count = unbraid.crop(
        data, out, like=like, size=size, subject=subject, force=force, device=device
    )
    echo(f"Wrote {count:,} crops to {out}")
