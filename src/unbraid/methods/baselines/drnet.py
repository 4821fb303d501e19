"""DrNet: Denton and Birodkar, "Unsupervised Learning of Disentangled Representations from
Video", 2017. Its "pose" is our content, its "content" our label, and a clip is a class."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.priors import project
from unbraid.methods.base import register
from unbraid.methods.joint import JointMethod, JointSettings
from unbraid.methods.stage import Batch, Losses, Update
from unbraid.nn.encoders import Encoder
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.layers import critic
from unbraid.nn.rows import exchanged
from unbraid.settings import Weight, Width
from unbraid.sizes import Size


class DrNetSettings(JointSettings):
    content_size: Width = 10
    """Dimensions of the content code."""
    label_size: Width = 128
    """Dimensions of a class's code."""
    similarity_weight: Weight = 0.02
    """Alpha: the weight of the distance between two classmates' label codes."""
    confusion_weight: Weight = 0.1
    """Beta: the weight of keeping a critic from telling classmates by their content."""
    generator: GeneratorSettings = GeneratorSettings()

    def allows_zero_content(self) -> bool:
        return False


@register
class DrNet(JointMethod[DrNetSettings]):
    name = "drnet"
    settings_type = DrNetSettings
    needs_labels = with_classmates = True

    def __init__(self, settings: DrNetSettings, size: Size) -> None:
        super().__init__(settings, size)
        sizes = {"content": settings.content_size, "label": settings.label_size}
        self.encoder = Encoder(settings.encoder, size, sizes)
        self.generator = settings.generator.build(size, *sizes.values())

    def encode(self, images: Tensor) -> Codes:
        return Codes(**self.encoder(images)).map(lambda code: project(code, "l2"))

    def decode(self, codes: Codes) -> Tensor:
        return self.generator(codes.content, codes.label)

    def prepare(self, data: ImageSet) -> None:
        super().prepare(data)
        self.critic = critic(2 * self.settings.content_size)

    def updates(self) -> list[Update]:
        return [
            Update(self._objective, self.optimiser(self.encoder, self.generator)),
            Update(self._judge, self.optimiser(self.critic)),
        ]

    def _objective(self, batch: Batch) -> Losses:
        settings = self.settings
        own, mate = self.encode(batch.images), self.encode(batch.companions[0].images)
        batch.shared["contents"] = own.content.detach(), mate.content.detach()
        output = self.decode(mate.replace(content=own.content))
        odds = self._same_class(own.content, mate.content)
        confusion = F.binary_cross_entropy_with_logits(odds, torch.full_like(odds, 0.5))
        return self.reconstruction(output, batch.images) | {
            "similarity": settings.similarity_weight
            * F.mse_loss(own.appearance(), mate.appearance()),
            "confusion": settings.confusion_weight * confusion,
        }

    def _judge(self, batch: Batch) -> Losses:
        own, mate = batch.shared["contents"]
        assert batch.labels is not None
        strangers = batch.labels != exchanged(batch.labels)
        same, other = self._same_class(own, mate), self._same_class(own, exchanged(mate))
        return {"critic": (strangers * (F.softplus(-same) + F.softplus(other))).mean()}

    def _same_class(self, first: Tensor, second: Tensor) -> Tensor:
        return self.critic(torch.cat([first, second], dim=1))[:, 0].float()
