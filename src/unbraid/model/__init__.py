"""The trained model and its folder format."""

from unbraid.model.model import Model

__all__ = ["Model"]
