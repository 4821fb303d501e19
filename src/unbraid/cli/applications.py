"""The `interpolate`, `search`, `views`, `explore` and `export` commands."""

import json as json_module
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option, echo

import unbraid
from unbraid.cli import options as o


def interpolate(
    model: o.ModelPath,
    a: Annotated[Path, Argument(metavar="A", help="The image to start from.")],
    b: Annotated[Path, Argument(metavar="B", help="The image to go towards.")],
    out: Annotated[
        Path, Option(metavar="FILE", help="A .png or .jpg, or a .gif or .webp that plays.")
    ],
    vary: Annotated[
        list[str] | None,
        Option(metavar="CODE", help="content, style, label or object. Twice gives a grid."),
    ] = None,
    steps: Annotated[int, Option(help="Images from A to B, with both ends.")] = 8,
    force: o.Force = False,
    size: o.ResultSize = None,
    no_detail: o.NoDetail = False,
    no_find: o.NoFind = False,
    subject: o.Subject = 1,
    device: o.Device = "auto",
) -> None:
    """Walk from one image to another along one code, or along two as a grid."""
    loaded = unbraid.load(model, device)
    unbraid.interpolate(
        loaded,
        a,
        b,
        cast(Any, vary or "content"),
        steps=steps,
        out=out,
        force=force,
        size=size,
        detail=not no_detail,
        find=not no_find,
        subject=subject,
    )
    echo(f"Wrote {out}")


def search(
    model: o.ModelPath,
    query: Annotated[Path, Argument(metavar="QUERY", help="An image.")],
    data: Annotated[Path, Option("--in", metavar="DATA", help="The images to search.")],
    by: Annotated[str, Option(help="object, content, style or label.")] = "object",
    top: Annotated[int, Option(min=1, help="How many images to find.")] = 10,
    json: o.Json = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the matches: .png, .jpg, .webp.")
    ] = None,
    force: o.Force = False,
    no_find: o.NoFind = False,
    subject: o.Subject = 1,
    device: o.Device = "auto",
) -> None:
    """Find the same object in any pose, or the same pose in any object."""
    loaded = unbraid.load(model, device)
    matches = unbraid.search(
        loaded,
        query,
        data,
        by=cast(Any, by),
        top=top,
        out=out,
        force=force,
        find=not no_find,
        subject=subject,
    )
    if json:
        echo(
            json_module.dumps([{"name": m.name, "distance": m.distance} for m in matches], indent=2)
        )
        return
    for match in matches:
        echo(
            f"{match.distance:.4f}  {match.name if match.name.isprintable() else repr(match.name)}"
        )


def views(
    model: o.ModelPath,
    image: Annotated[Path, Argument(metavar="IMAGE", help="One photo.")],
    out: Annotated[
        Path, Option(metavar="DIR|FILE", help="A folder, or a .gif, .webp, .png or .jpg.")
    ],
    count: Annotated[int | None, Option(help="How many views. Default: 12.")] = None,
    canonical: Annotated[bool, Option("--canonical", help="Only the most usual view.")] = False,
    force: o.Force = False,
    size: o.ResultSize = None,
    no_detail: o.NoDetail = False,
    no_find: o.NoFind = False,
    subject: o.Subject = 1,
    device: o.Device = "auto",
) -> None:
    """Show one photo's object from other sides."""
    if canonical and count is not None:
        raise unbraid.UnbraidError("Give either --count or --canonical, not both.")
    loaded, count = unbraid.load(model, device), 12 if count is None else count
    unbraid.views(
        loaded,
        image,
        count,
        canonical=canonical,
        out=out,
        force=force,
        size=size,
        detail=not no_detail,
        find=not no_find,
        subject=subject,
    )
    echo(f"Wrote {out}")


def explore(
    model: o.ModelPath,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="Images to browse.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    no_find: o.NoFind = False,
    device: o.Device = "auto",
) -> None:
    """Try the model in a browser, on this machine only."""
    try:
        unbraid.explore(unbraid.load(model, device), data, port=port, find=not no_find)
    except KeyboardInterrupt:
        echo("Stopped.", err=True)


def export(
    model: o.ModelPath,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")],
    force: o.Force = False,
) -> None:
    """Write the encoder and the decoder as ONNX, with an example that needs no PyTorch."""
    error = unbraid.export(model, out, force=force)
    echo(f"Wrote {out}. Under onnxruntime, it is within {error:.1g} of PyTorch.")
