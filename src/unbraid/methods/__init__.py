"""The methods and their settings. Importing a method's file registers it under its name."""

# ruff: noqa: F401

from typing import Literal

from unbraid.losses.bottlenecks import Capacity
from unbraid.losses.reconstruction import ReconstructionSettings
from unbraid.methods.adversary import AdversarialSettings
from unbraid.methods.base import METHODS, MethodSettings, method_named, method_of
from unbraid.methods.detail import DetailSettings
from unbraid.methods.dismo import DismoSettings, InstanceSettings
from unbraid.methods.kin import KinSettings
from unbraid.methods.kinship.search import KinshipSettings
from unbraid.methods.latent import CodesSettings, SynthesisSettings
from unbraid.methods.lord import LordSettings
from unbraid.methods.overlord import AnchorSettings, OverlordSettings
from unbraid.methods.stage import StageSettings
from unbraid.nn.augment import Transform
from unbraid.nn.encoders import EncoderSettings
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.maps import MapSettings

# isort: split
# Lists of methods follow the order of registering, so the rivals come last.
from unbraid.methods.baselines.cyclevae import CycleVaeSettings
from unbraid.methods.baselines.drnet import DrNetSettings
from unbraid.methods.baselines.factorvae import FactorVaeSettings
from unbraid.methods.baselines.fader import FaderSettings
from unbraid.methods.baselines.funit import FunitSettings
from unbraid.methods.baselines.stargan2 import StarGan2Settings

MethodName = Literal[
    "dismo",
    "kin",
    "lord",
    "overlord",
    "cyclevae",
    "drnet",
    "factorvae",
    "fader",
    "funit",
    "stargan2",
]
