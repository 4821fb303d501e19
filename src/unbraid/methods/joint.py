"""The plan of methods that train encoders and generator together, in one stage."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, TypeVar

import numpy as np
from torch import nn

from unbraid.data.imageset import ImageSet
from unbraid.losses.reconstruction import ReconstructionLoss, ReconstructionSettings
from unbraid.methods.base import Method, MethodSettings
from unbraid.methods.presets import BASE, LORD_NETWORKS, PAPER, TINY, Presets, layered
from unbraid.methods.sampling import balanced, classmates
from unbraid.methods.stage import Optimiser, Stage, StageSettings, Update
from unbraid.nn.encoders import EncoderSettings
from unbraid.settings import when


class JointSettings(MethodSettings):
    encoder: EncoderSettings = EncoderSettings()
    loss: ReconstructionSettings = ReconstructionSettings()
    joint: StageSettings = StageSettings(share=1, batch_size=16, rate=1e-3)

    def shares(self) -> dict[str, float]:
        return {"joint": 1.0}

    def pretrained(self) -> list[str]:
        return self.loss.pretrained() + self.encoder.pretrained()

    def unused(self) -> dict[str, str]:
        fixed = self.shares().get("joint") != self.joint.share
        return super().unused() | when(fixed, "the method trains in one stage", "joint.share")


def joint_presets(tiny: JointSettings | None = None, large: JointSettings | None = None) -> Presets:
    """LORD's encoders and loss, with its generator or with the changes given."""
    groups = ("encoder.", "loss.") if tiny else ("encoder.", "loss.", "generator.")
    lord = layered([TINY], [BASE], [PAPER, LORD_NETWORKS])
    quick = [JointSettings(joint=StageSettings(batch_size=8, rate=4e-3)), tiny or JointSettings()]
    slow = [JointSettings(joint=StageSettings(batch_size=32, rate=3e-4)), large or JointSettings()]
    return {
        preset: {name: value for name, value in lord[preset].items() if name.startswith(groups)}
        | own
        for preset, own in layered(quick, slow, slow).items()
    }


S = TypeVar("S", bound=JointSettings)


class JointMethod(Method[S]):
    presets = joint_presets()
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

    def joint_stage(self) -> Stage:
        epoch, companions = np.arange(len(self.data)), None
        if self.labels is not None:
            epoch = balanced(epoch, self.labels)
            companions = classmates(epoch, self.labels) if self.with_classmates else None
        batch_size = self.settings.joint.batch_size
        return Stage("joint", epoch, batch_size, self.updates(), companions=companions)

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        return [self.joint_stage()]
