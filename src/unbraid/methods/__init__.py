"""The methods. Importing one's file registers it under its name."""

from unbraid.methods import dismo, kin, lord, overlord  # noqa: F401
from unbraid.methods.base import METHODS, method_named
from unbraid.methods.baselines import cyclevae, drnet, factorvae, fader, funit, stargan2  # noqa: F401

__all__ = ["METHODS", "method_named"]
