"""LORD's way of keeping a content code small: noise, and a penalty on its norm."""

from typing import TypeVar

from torch import Tensor

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.losses.bottlenecks import noisy, squared_norm
from unbraid.methods.latent import LatentMethod, LatentSettings, SynthesisSettings
from unbraid.methods.stage import Losses, StageSettings
from unbraid.nn.tables import CodeTable
from unbraid.settings import Weight


class BottleneckSettings(LatentSettings):
    content_noise: Weight = 1.0
    """Deviation of the noise on the content code."""
    content_penalty: Weight = 2e-4
    """Weight of the content code's squared norm."""
    content_rate: Weight = 0.3
    """Learning rate of the content codes."""
    encoders: StageSettings = StageSettings(share=0.3)
    synthesis: SynthesisSettings = SynthesisSettings(share=0.15, rate=3e-4, code_weight=0.1)


S = TypeVar("S", bound=BottleneckSettings)


class Bottlenecked(LatentMethod[S]):
    """A noisy, penalised content code for each image."""

    def prepare(self, data: ImageSet) -> None:
        super().prepare(data)
        self.content_table = CodeTable(len(data), self.settings.content_size)

    def adopt(self, codes: Codes) -> None:
        self.content_table.codes.copy_(codes.content)

    def perturbed(self, codes: Codes) -> Codes:
        return codes.replace(content=noisy(codes.content, self.settings.content_noise))

    def reconstruct(self, codes: Codes, images: Tensor, prior: Tensor | float = 0.0) -> Losses:
        """LORD's objective, which is also OverLORD's Eq. 5. Content is drawn towards `prior`."""
        output = self.generator(self.perturbed(codes))
        bottleneck = self.settings.content_penalty * squared_norm(codes.content - prior)
        return {**self.reconstruction(output, images), "bottleneck": bottleneck}
