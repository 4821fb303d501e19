"""3D shape from one photo, as in section 4.5 of the DisMo paper. See docs/shape.md."""

from unbraid.shape.evaluation import evaluate
from unbraid.shape.reconstruction import reconstruct
from unbraid.shape.rendering import render
from unbraid.shape.training import train

__all__ = ["evaluate", "reconstruct", "render", "train"]
