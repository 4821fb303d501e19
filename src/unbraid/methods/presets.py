"""What the methods' presets have in common. `small` is every method's defaults."""

from collections.abc import Sequence
from typing import Any

from unbraid.losses.reconstruction import ReconstructionSettings
from unbraid.methods.adversary import AdversarialSettings
from unbraid.methods.detail import DetailSettings
from unbraid.methods.latent import CodesSettings, LatentSettings, SynthesisSettings
from unbraid.methods.stage import StageSettings
from unbraid.nn.encoders import EncoderSettings
from unbraid.nn.generators import GeneratorSettings
from unbraid.nn.maps import MapSettings
from unbraid.settings import Settings

Presets = dict[str, dict[str, Any]]


def layered(
    tiny: Sequence[Settings], base: Sequence[Settings], paper: Sequence[Settings]
) -> Presets:
    """Each preset's dotted changes. A later layer overrides an earlier one."""
    return {
        preset: {name: value for layer in layers for name, value in layer.changes().items()}
        for preset, layers in {"tiny": tiny, "small": [], "base": base, "paper": paper}.items()
    }


# Dense Adam goes on moving a row after its visit, about ten times as far in all as row-wise Adam
# does, so published code rates are multiplied by this.
ROW_RATE = 10

NARROW_GENERATOR = GeneratorSettings(widths=(96, 64, 32, 16), hidden=(128,), content_light=True)
NARROW_ENCODER = EncoderSettings(widths=(16, 32, 64, 64), hidden=(128,))

TINY = LatentSettings(
    content_floor=0,
    content_size=8,
    generator=GeneratorSettings(widths=(16, 16, 8), hidden=(32,)),
    encoder=EncoderSettings(widths=(8, 16), hidden=(32,)),
    loss=ReconstructionSettings(backbone="none"),
    codes=CodesSettings(batch_size=8, muon=0),
    encoders=StageSettings(batch_size=8, muon=0),
    synthesis=SynthesisSettings(batch_size=8),
    detail=DetailSettings(share=0),
)
TINY_ADVERSARY = AdversarialSettings(kind="stylegan2", widths=(16, 8), r1_every=2)
TINY_MAP = MapSettings(widths=TINY.generator.widths, channels=4)

BASE = LatentSettings(
    content_floor=0,
    generator=GeneratorSettings(
        widths=(256, 256, 256, 128, 64, 32), hidden=(512,), full_resolution=True
    ),
    encoder=EncoderSettings(widths=(64, 128, 256), hidden=(512,)),
    loss=ReconstructionSettings(backbone="vgg16", depth=4, perceptual=0.1),
    codes=CodesSettings(batch_size=64, rate=1e-3, muon=0),
    encoders=StageSettings(batch_size=64, rate=5e-4, muon=0),
)
LARGE_MAP = MapSettings(widths=BASE.generator.widths, channels=128)

PAPER = LatentSettings(
    content_floor=0,
    generator=GeneratorSettings(full_resolution=True, content_light=False),
    encoder=EncoderSettings(widths=(64, 128, 256)),
    one_trunk=False,
    loss=ReconstructionSettings(backbone="vgg16", depth=5, perceptual=1, edges=0),
    codes=CodesSettings(momentum=0.5, muon=0),
    encoders=StageSettings(rate=1e-4, final_share=0.1, momentum=0.5, muon=0),
    synthesis=SynthesisSettings(rate=1e-4, encoder_rate=1e-4, momentum=0.5, code_weight=10),
    detail=DetailSettings(share=0),
)
LORD_NETWORKS = LatentSettings(
    content_size=128,
    generator=GeneratorSettings(widths=(256,), hidden=(512, 1024), slope=0.01),
    encoder=EncoderSettings(hidden=(256, 256), full_resolution=True, slope=0.01),
    codes=CodesSettings(batch_size=128, rate=3e-4, final_share=1e-5 / 3e-4),
    encoders=StageSettings(batch_size=128),
    synthesis=SynthesisSettings(batch_size=128, final_share=0.1),
)
