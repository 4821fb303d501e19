"""`unbraid push`."""

from typing import Annotated

from typer import Argument, Option, echo

import unbraid
from unbraid.cli import options as o


def push(
    model: o.ModelPath,
    repository: Annotated[str, Argument(metavar="USER/NAME", help="It is made if need be.")],
    public: Annotated[bool, Option("--public", help="Let anyone download it.")] = False,
) -> None:
    """Upload a model to the Hugging Face Hub, as a private one unless told otherwise."""
    page = unbraid.push(model, repository, public=public)
    echo(f"Pushed to {page}, which is {'public' if public else 'private'}.")
