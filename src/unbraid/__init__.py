"""Separate content from style and class in images, and recombine them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unbraid.errors import UnbraidError
from unbraid.version import __version__

if TYPE_CHECKING:
    from unbraid import shape
    from unbraid.api import load, train
    from unbraid.apps.explorer import explore
    from unbraid.apps.export import export
    from unbraid.apps.interpolate import interpolate
    from unbraid.apps.notebook import show
    from unbraid.apps.search import Index, search
    from unbraid.apps.views import views
    from unbraid.codes import Codes
    from unbraid.evaluation.compare import compare
    from unbraid.evaluation.evaluate import evaluate
    from unbraid.model import Model

__all__ = [
    "Codes",
    "Index",
    "Model",
    "UnbraidError",
    "__version__",
    "compare",
    "evaluate",
    "explore",
    "export",
    "interpolate",
    "load",
    "search",
    "shape",
    "show",
    "train",
    "views",
]

# Imported on first use, so that `unbraid --help` does not wait for PyTorch.
_HOMES = {
    "Codes": "codes",
    "Index": "apps.search",
    "Model": "model",
    "compare": "evaluation.compare",
    "evaluate": "evaluation.evaluate",
    "explore": "apps.explorer",
    "export": "apps.export",
    "interpolate": "apps.interpolate",
    "load": "api",
    "search": "apps.search",
    "show": "apps.notebook",
    "train": "api",
    "views": "apps.views",
}


def __getattr__(name: str) -> Any:
    if name == "shape":
        return import_module("unbraid.shape")
    if name not in _HOMES:
        raise AttributeError(f"module 'unbraid' has no attribute '{name}'")
    return getattr(import_module(f"unbraid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
