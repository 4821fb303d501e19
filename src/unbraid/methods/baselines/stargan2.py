"""StarGAN v2: Choi, Uh, Yoo and Ha, CVPR 2020."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.methods.base import register
from unbraid.methods.baselines.class_reader import check_room, one_hot
from unbraid.methods.baselines.gan import Gan, GanSettings
from unbraid.methods.stage import Batch, Losses
from unbraid.nn.encoders import Encoder
from unbraid.nn.layers import perceptron
from unbraid.nn.rows import alternating, exchanged, normal_like
from unbraid.settings import Weight, Width
from unbraid.sizes import Size

_NOISE_SIZE, _MAPPING_WIDTH = 16, 128


class StarGan2Settings(GanSettings):
    style_size: Width = 32
    """Dimensions of the style code."""
    most_classes: Width = 32
    """The classes that the networks have room for."""
    style_weight: Weight = 0.02
    """Weight of the error in reading a translation's style back."""
    diversity_weight: Weight = 0.06
    """Weight of the reward for two styles' difference. It falls to 0 over training."""
    likeness_weight: Weight = 2.0
    """Weight of a translation's distance from its source, over the first fifth of training.
    Without it, the generator can settle on negatives, which the cycle undoes."""


def _of_class(heads: Tensor, classes: Tensor) -> Tensor:
    """Each class has its own output. `classes` says how much of each to take."""
    return (heads.float().unflatten(1, (classes.shape[1], -1)) * classes[..., None]).sum(1)


@register
class StarGan2(Gan[StarGan2Settings]):
    name = "stargan2"
    settings_type = StarGan2Settings
    with_classmates = True

    def __init__(self, settings: StarGan2Settings, size: Size) -> None:
        super().__init__(settings, size, settings.style_size)
        self.heads_size = settings.most_classes * settings.style_size
        sizes = {"styles": self.heads_size, "guess": settings.most_classes}
        self.style_encoder = Encoder(settings.encoder, size, sizes)

    def encode(self, images: Tensor) -> Codes:
        heads = self.style_encoder(images)
        style = _of_class(heads["styles"], heads["guess"].softmax(1))
        return Codes(self.content_encoder(images), style)

    def prepare(self, data: ImageSet) -> None:
        check_room(self.name, data, self.settings.most_classes)
        super().prepare(data)
        layers = perceptron(_NOISE_SIZE, _MAPPING_WIDTH, _MAPPING_WIDTH)
        self.trained.append(nn.Sequential(*layers, nn.Linear(_MAPPING_WIDTH, self.heads_size)))

    def objective(self, batch: Batch) -> Losses:
        """Eq. 5. Each image is the reference for its neighbour in the batch."""
        settings, live = self.settings, self.live
        classes, heads = one_hot(batch, settings.most_classes), live.style_encoder(batch.images)
        own_content = live.content_encoder(batch.images)
        own_style = _of_class(heads["styles"], classes)
        content, style = exchanged(own_content), self._target(heads["styles"], classes)
        translated = live.generator(content, style)
        with torch.no_grad():
            second = live.style_encoder(batch.companions[0].images)["styles"]
            otherwise = live.generator(content, self._target(second, classes))
        read = _of_class(live.style_encoder(translated)["styles"], classes)
        returned = live.generator(live.content_encoder(translated), exchanged(own_style))
        diversity = settings.diversity_weight * (1 - batch.progress)
        likeness = settings.likeness_weight * (1 - 5 * batch.progress).clamp(min=0)
        return {
            **self.fool(translated, content, own_content, batch),  # Eq. 1
            "style": settings.style_weight * F.l1_loss(read, style),  # Eq. 2
            "diversity": -diversity * F.l1_loss(translated, otherwise),  # Eq. 3
            **self.reconstruction(returned, exchanged(batch.images)),  # Eq. 4
            "likeness": likeness * F.l1_loss(translated, exchanged(batch.images)),
            "guess": 0.1 * F.cross_entropy(heads["guess"], classes),
        }

    def _target(self, encoded: Tensor, classes: Tensor) -> Tensor:
        """Even rows take the reference's style, and odd ones the mapping network's."""
        mapped = self.trained[0](normal_like(encoded[:, :1].expand(-1, _NOISE_SIZE)))
        return _of_class(alternating(encoded, mapped.float()), classes)
