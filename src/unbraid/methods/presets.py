"""How each preset differs from `small`, which is every method's defaults."""

from typing import Any

Changes = dict[str, Any]


def named(tiny: Changes, base: Changes, paper: Changes) -> dict[str, Changes]:
    return {"tiny": tiny, "small": {}, "base": base, "paper": paper}


# Dense Adam goes on moving a row after its visit, about ten times as far in all as row-wise Adam
# does, so published code rates are multiplied by this.
_ROW_RATE = 10

_TINY: Changes = {
    "content_size": 8,
    "generator.widths": [16, 16, 8],
    "generator.hidden": [32],
    "encoder.widths": [8, 16],
    "encoder.hidden": [32],
    "loss.backbone": "none",
    "codes.batch_size": 8,
    "encoders.batch_size": 8,
    "synthesis.batch_size": 8,
}
DISMO_TINY = _TINY | {
    "content_noise": 0.5,
    "style_size": 16,
    "instance.weight": 1e-3,
    "instance.width": 4,
    "instance.batch_size": 8,
}
LORD_TINY = _TINY | {"label_size": 16}
KIN_TINY = _TINY | {
    "style_size": 16,
    "kin.pretrained": False,
    "kin.count": 3,
    "adversarial.weight": 0,
    "synthesis.share": 0.15,
    "synthesis.average": 0,
}
ADVERSARY_TINY: Changes = {
    "adversarial.kind": "stylegan2",
    "adversarial.widths": [16, 8],
    "adversarial.r1_every": 2,
}
OVERLORD_TINY = (LORD_TINY | ADVERSARY_TINY) | {
    "style_size": 8,
    "generator.kind": "stylegan2",
    "codes.rate": 2e-2,
    "synthesis.share": 0.3,
    "pretrained_label_encoder": False,
}

_BASE: Changes = {
    "generator.widths": [256, 256, 256, 128, 64, 32],
    "generator.hidden": [512],
    "generator.full_resolution": True,
    "encoder.widths": [64, 128, 256],
    "encoder.hidden": [512],
    "loss.backbone": "vgg16",
    "loss.depth": 4,
    "loss.perceptual": 0.1,
    "codes.batch_size": 64,
    "codes.rate": 1e-3,
    "encoders.batch_size": 64,
    "encoders.rate": 5e-4,
}
DISMO_BASE = _BASE | {"style_size": 64, "instance.weight": 1e-3, "instance.width": 32}
LORD_BASE = _BASE | {"label_size": 256}
KIN_BASE = _BASE | {"style_size": 256, "synthesis.batch_size": 32}
OVERLORD_BASE = LORD_BASE | {
    "generator.kind": "stylegan2",
    "generator.second_convolution": True,
    "codes.batch_size": 32,
    "codes.rate": 1e-2,
    "style_rate": 2e-4,
    "synthesis.batch_size": 32,
    "synthesis.rate": 5e-3,
    "synthesis.average": 0.999,
}

_PAPER: Changes = {
    "generator.full_resolution": True,
    "encoder.widths": [64, 128, 256],
    "one_trunk": False,
    "loss.backbone": "vgg16",
    "loss.depth": 5,
    "loss.perceptual": 1,
    "loss.edges": 0,
    "codes.momentum": 0.5,
    "encoders.rate": 1e-4,
    "encoders.final_share": 0.1,
    "encoders.momentum": 0.5,
    "synthesis.rate": 1e-4,
    "synthesis.encoder_rate": 1e-4,
    "synthesis.momentum": 0.5,
    "synthesis.code_weight": 10,
}
_LORD_NETWORKS = _PAPER | {
    "content_size": 128,
    "generator.widths": [256],
    "generator.hidden": [512, 1024],
    "encoder.hidden": [256, 256],
    "encoder.full_resolution": True,
    "codes.batch_size": 128,
    "codes.rate": 3e-4,
    "codes.final_share": 1e-5 / 3e-4,
    "encoders.batch_size": 128,
    "synthesis.batch_size": 128,
    "synthesis.final_share": 0.1,
}
LORD_PAPER = _LORD_NETWORKS | {
    "label_size": 256,
    "content_penalty": 1e-4,
    "content_rate": 3e-3 * _ROW_RATE,
    "label_rate": 3e-3 * _ROW_RATE,
    "encoders.share": 0,
    "synthesis.share": 1,
}
KIN_PAPER = {key: LORD_PAPER[key] for key in LORD_PAPER if not key.startswith("label_")}
KIN_PAPER |= {"style_size": 256, "adversarial.weight": 0, "synthesis.average": 0}
DISMO_PAPER = _LORD_NETWORKS | {
    "style_size": 256,
    "style_rate": 3e-3 * _ROW_RATE,
    "style_capacity.maximum": 0.02,
    "style_capacity.ceiling": False,
    "instance.weight": 3e-3,
    "instance.width": 64,
    "instance.share": 0.2,
    "instance.batch_size": 128,
    "instance.pairs": 1,
    "encoders.share": 1,
}
OVERLORD_PAPER = _PAPER | {
    "content_size": 64,
    "style_size": 64,
    "label_size": 512,
    "style_noise": 0,
    "style_penalty": 0,
    "mirror": False,
    "content_penalty": 1e-3,
    "content_rate": 0.01 * _ROW_RATE,
    # Where classes are few, nearly every step visits every row, and the two Adams agree.
    "label_rate": 0.01,
    "style_rate": 1e-4,
    "pretrained_label_encoder": False,
    "pretrained_content_encoder": False,
    "generator.kind": "stylegan2",
    "generator.widths": [512, 512, 512, 512, 512, 256, 128],
    "generator.second_convolution": True,
    "generator.content_input": False,
    "encoder.kind": "residual",
    "codes.batch_size": 8,
    "codes.visits": 30,
    "codes.rate": 1e-3,
    "codes.final_share": 0.01,
    "encoders.share": 0,
    "synthesis.share": 0.25,
    "synthesis.final_share": 1,
    "synthesis.average": 0,
    "adversarial.weight": 1,
    "adversarial.kind": "stylegan2",
    "adversarial.widths": [512, 512, 512, 512, 512, 256, 128],
    "adversarial.judges": "reconstructions",
    "adversarial.conditional": False,
    "adversarial.matching": 0,
    "adversarial.augment.shift": 0,
    "adversarial.augment.colour": 0,
    "adversarial.rate": 1e-4,
    "adversarial.final_share": 1,
}

MAP_TINY: Changes = {"generator.widths": [16, 16, 8], "generator.channels": 4}
MAP_LARGE: Changes = {"generator.widths": _BASE["generator.widths"], "generator.channels": 128}


def joint(tiny: Changes | None = None, large: Changes | None = None) -> dict[str, Changes]:
    """For a method with one stage: LORD's networks, or its encoders and the generator given."""

    def networks(preset: Changes, generator: Changes | None) -> Changes:
        parts = ("encoder.", "loss.") if generator else ("encoder.", "loss.", "generator.")
        return {key: preset[key] for key in preset if key.startswith(parts)} | (generator or {})

    larger = {"joint.batch_size": 32, "joint.rate": 3e-4}
    return named(
        networks(_TINY, tiny) | {"joint.batch_size": 8, "joint.rate": 4e-3},
        networks(_BASE, large) | larger,
        networks(_LORD_NETWORKS, large) | larger,
    )
