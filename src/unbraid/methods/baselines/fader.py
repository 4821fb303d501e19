"""Fader Networks: Lample et al., "Manipulating Images by Sliding Attributes", 2017."""

from torch import Tensor
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.methods.base import register
from unbraid.methods.baselines.class_reader import check_room, one_hot
from unbraid.methods.joint import JointMethod, JointSettings, joint_presets
from unbraid.methods.presets import LARGE_MAP, TINY_MAP
from unbraid.methods.stage import Batch, Losses, Update
from unbraid.nn.encoders import Encoder
from unbraid.nn.layers import critic
from unbraid.nn.maps import MapEncoder, MapGenerator, MapSettings
from unbraid.settings import Weight, Width
from unbraid.sizes import Size


class FaderSettings(JointSettings):
    most_classes: Width = 32
    """The classes that the networks have room for."""
    confusion_weight: Weight = 0.03
    """Lambda: the weight of hiding the attribute from the critic, reached halfway through."""
    generator: MapSettings = MapSettings(side=4, channels=16)

    def allows_zero_content(self) -> bool:
        return False


@register
class Fader(JointMethod[FaderSettings]):
    name = "fader"
    settings_type = FaderSettings
    presets = joint_presets(FaderSettings(generator=TINY_MAP), FaderSettings(generator=LARGE_MAP))
    needs_labels = True

    def __init__(self, settings: FaderSettings, size: Size) -> None:
        super().__init__(settings, size)
        self.content_encoder = MapEncoder(settings.generator, size, normalise=False)
        self.generator = MapGenerator(settings.generator, size, settings.most_classes)
        self.label_encoder = Encoder(settings.encoder, size, {"guess": settings.most_classes})

    def encode(self, images: Tensor) -> Codes:
        guess = self.label_encoder(images)["guess"]
        return Codes(self.content_encoder(images), label=guess.softmax(1))

    def decode(self, codes: Codes) -> Tensor:
        return self.generator(codes.content, codes.label)

    def prepare(self, data: ImageSet) -> None:
        check_room(self.name, data, self.settings.most_classes)
        super().prepare(data)
        self.critic = critic(self.generator.content_size, len(data.classes))

    def updates(self) -> list[Update]:
        return [
            Update(self._objective, self.optimiser(self.content_encoder, self.generator)),
            Update(self._judge, self.optimiser(self.critic)),
            Update(self._guess, self.optimiser(self.label_encoder), every=2),
        ]

    def _objective(self, batch: Batch) -> Losses:
        """Eq. 4: reconstruct, and make the critic name the wrong value."""
        content = self.content_encoder(batch.images)
        label = one_hot(batch, self.settings.most_classes)
        batch.shared["content"] = content.detach()
        wrong = 1 - label[:, : len(self.data.classes)]
        confusion = F.cross_entropy(self.critic(content).float(), F.normalize(wrong, p=1))
        weight = self.settings.confusion_weight * (2 * batch.progress).clamp(max=1)
        losses = self.reconstruction(self.generator(content, label), batch.images)
        return losses | {"confusion": weight * confusion}

    def _judge(self, batch: Batch) -> Losses:
        """Eq. 2."""
        assert batch.labels is not None
        odds = self.critic(batch.shared["content"]).float()
        return {"critic": F.cross_entropy(odds, batch.labels)}

    def _guess(self, batch: Batch) -> Losses:
        assert batch.labels is not None
        return {"guess": F.cross_entropy(self.label_encoder(batch.images)["guess"], batch.labels)}
