"""What FUNIT and StarGAN v2 share: a content map, a discriminator that is told the class, and
an average of the weights."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Self, TypeVar

from pydantic import Field
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.methods.adversary import AdversarialSettings, Adversary
from unbraid.methods.baselines.class_reader import one_hot
from unbraid.methods.joint import JointMethod, JointSettings, joint_presets
from unbraid.methods.presets import LARGE_MAP, TINY_ADVERSARY, TINY_MAP
from unbraid.methods.stage import Batch, Losses, Stage, StageSettings, Update, moving_average
from unbraid.nn.maps import MapEncoder, MapGenerator, MapSettings
from unbraid.sizes import Size


class GanSettings(JointSettings):
    generator: MapSettings = MapSettings()
    joint: StageSettings = StageSettings(share=1, batch_size=8, rate=1e-3, momentum=0)
    adversarial: AdversarialSettings = AdversarialSettings(
        weight=0.12, judges="translations", content=0, matching=0
    )
    average: float = Field(default=0.99, ge=0, lt=1)
    """Decay of the moving average of the networks that the model keeps."""

    def pretrained(self) -> list[str]:
        return super().pretrained() + self.adversarial.pretrained()

    def for_outlines(self, recur: bool) -> Self:
        return self.model_copy(update={"adversarial": self.adversarial.for_outlines(recur)})

    def unused(self) -> dict[str, str]:
        return super().unused() | {"adversarial.judges": "the method shows it only translations"}

    def allows_zero_content(self) -> bool:
        return False


S = TypeVar("S", bound=GanSettings)


class Gan(JointMethod[S]):
    """Training moves `live`, a twin, and this one's networks follow it."""

    presets = joint_presets(
        tiny=GanSettings(generator=TINY_MAP, adversarial=TINY_ADVERSARY, average=0.9),
        large=GanSettings(generator=LARGE_MAP),
    )
    needs_labels = True

    def __init__(self, settings: S, size: Size, style_size: int) -> None:
        super().__init__(settings, size)
        self.content_encoder = MapEncoder(settings.generator, size, normalise=True)
        self.generator = MapGenerator(settings.generator, size, style_size)

    @abstractmethod
    def objective(self, batch: Batch) -> Losses: ...

    def decode(self, codes: Codes) -> Tensor:
        return self.generator(codes.content, codes.appearance())

    def prepare(self, data: ImageSet) -> None:
        self.live: Self = type(self)(self.settings, self.size)  # type: ignore[call-arg, assignment]
        super().prepare(data)
        self.trained = nn.ModuleList()
        self.adversary = None
        if self.settings.adversarial.weight:
            sizes = {"content": self.generator.content_size, "label": len(data.classes)}
            self.adversary = Adversary(self.settings.adversarial, data, sizes)

    def fool(self, fakes: Tensor, content: Tensor, real_content: Tensor, batch: Batch) -> Losses:
        """Fake i should be of image i's class. A one-hot code gives each class its own score."""
        if self.adversary is None:
            return {}
        label = one_hot(batch, len(self.data.classes))
        return self.adversary.fool(fakes, content, Codes(real_content.detach(), label=label), batch)

    def updates(self) -> list[Update]:
        update = Update(self.objective, self.optimiser(self.live, self.trained))
        return [update, *(self.adversary.updates() if self.adversary else [])]

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        start, follow = moving_average(self, self.live, self.settings.average)
        return [replace(self.joint_stage(), on_start=start, after_step=follow)]
