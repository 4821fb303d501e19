"""Separate content from style and class in images, and recombine them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unbraid.errors import UnbraidError
from unbraid.version import __version__

if TYPE_CHECKING:
    from unbraid.api import load, train
    from unbraid.codes import Codes
    from unbraid.evaluation.compare import compare
    from unbraid.evaluation.evaluate import evaluate
    from unbraid.model import Model

__all__ = ["Codes", "Model", "UnbraidError", "__version__", "compare", "evaluate", "load", "train"]

# Imported on first use, so that `unbraid --help` does not wait for PyTorch.
_HOMES = {
    "Codes": "codes",
    "Model": "model",
    "compare": "evaluation.compare",
    "evaluate": "evaluation.evaluate",
    "load": "api",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unbraid' has no attribute '{name}'")
    return getattr(import_module(f"unbraid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
