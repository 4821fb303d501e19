"""`unbraid cache`."""

from typing import Annotated

from typer import Option, echo

import unbraid


def cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete every pack that no running job is using.")
    ] = False,
) -> None:
    """Show or clear the cache of decoded images."""
    echo(unbraid.cache(clear=clear))
