"""The trained model and its folder format."""

from unbraid.model.model import Model, as_model

__all__ = ["Model", "as_model"]
