"""Sharing a model on the Hugging Face Hub."""

import tempfile
from pathlib import Path

from unbraid.console import say
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath
from unbraid.model import Model, as_model
from unbraid.model.card import for_the_hub
from unbraid.model.hub import Address, upload
from unbraid.model.layout import CARD


def push(model: Model | AnyPath, repository: str, *, public: bool = False) -> str:
    """Upload a model to the Hugging Face Hub as `repository`, USER/NAME. Returns its page's URL.

    A model can draw likenesses of its training images. So the repository is private unless
    `public` is True, and without that one which is already public is refused.
    """
    address = Address.of(repository)
    if address.revision:
        raise UnbraidError(f"A push goes to the main branch. Leave out '@{address.revision}'.")
    if not isinstance(public, bool):
        raise UnbraidError(f"`public` must be True or False, not {public!r}.")
    say(
        "A model can draw close likenesses of its training images. Share it only if you may share "
        "those, and with the consent of any people in them."
    )
    model = as_model(model, "cpu")
    if model.classes:
        examples = ", ".join(map(repr, model.classes[:3]))
        say(f"It also holds the names of its classes, such as {examples}.")
    with tempfile.TemporaryDirectory(prefix="unbraid-") as scratch:
        card = model.save(Path(scratch)) / CARD
        card.write_bytes(for_the_hub(card.read_bytes(), model.config, str(address)))
        return upload(card.parent, address, public)
