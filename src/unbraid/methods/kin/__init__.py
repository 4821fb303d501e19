"""Kin: LORD with no labels. `descriptors` and `search` find each image's kin; `method` trains."""

from unbraid.methods.kin.method import Kin, KinSettings
from unbraid.methods.kin.search import KinshipSettings

__all__ = ["Kin", "KinSettings", "KinshipSettings"]
