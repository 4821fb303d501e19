"""The plan of methods that train encoders and generator together, in one stage."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, TypeVar

import numpy as np
from torch import nn

from unbraid.data.imageset import ImageSet
from unbraid.losses.reconstruction import ReconstructionLoss, ReconstructionSettings
from unbraid.methods import presets
from unbraid.methods.base import Method, MethodSettings
from unbraid.methods.sampling import balanced, classmates
from unbraid.methods.stage import Optimiser, Stage, StageSettings, Update
from unbraid.nn.encoders import EncoderSettings


class JointSettings(MethodSettings):
    encoder: EncoderSettings = EncoderSettings()
    loss: ReconstructionSettings = ReconstructionSettings()
    joint: StageSettings = StageSettings(share=1, batch_size=16, rate=1e-3)

    def shares(self) -> dict[str, float]:
        return {"joint": 1.0}

    def pretrained(self) -> list[str]:
        return self.loss.pretrained() + self.encoder.pretrained()


S = TypeVar("S", bound=JointSettings)


class JointMethod(Method[S]):
    presets = presets.joint()
    with_classmates: ClassVar[bool] = False
    """`batch.companions[0]` holds another image of each image's class."""

    @abstractmethod
    def updates(self) -> list[Update]:
        """What one step does."""

    def prepare(self, data: ImageSet) -> None:
        super().prepare(data)
        self.reconstruction = ReconstructionLoss(self.settings.loss)

    def optimiser(self, *networks: nn.Module) -> Optimiser:
        stage = self.settings.joint
        return stage.optimiser(dict.fromkeys(networks, stage.rate))

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        epoch, companions = np.arange(len(self.data)), None
        if self.labels is not None:
            epoch = balanced(epoch, self.labels)
            companions = classmates(epoch, self.labels) if self.with_classmates else None
        batch_size = self.settings.joint.batch_size
        return [Stage("joint", epoch, batch_size, self.updates(), companions=companions)]
