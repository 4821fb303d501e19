"""OverLORD. `method.py` is the paper's path; `anchors`, `ridge_encoder` and `symmetry` are what
the smaller presets add to it."""

from unbraid.methods.overlord.anchors import AnchorSettings
from unbraid.methods.overlord.method import Overlord
from unbraid.methods.overlord.settings import OverlordSettings

__all__ = ["AnchorSettings", "Overlord", "OverlordSettings"]
