"""The parts of the presets that methods share. `small` is each method's defaults."""

from typing import Any

# Dense Adam goes on moving a row after its visit, about ten times as far in all as row-wise Adam
# does, so published code rates are multiplied by this.
ROW_RATE_FACTOR = 10

TINY: dict[str, Any] = {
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

BASE: dict[str, Any] = {
    "generator.widths": [256, 256, 256, 128, 64, 32],
    "generator.hidden": [512],
    "generator.full_resolution": True,
    "encoder.widths": [64, 128, 256],
    "encoder.hidden": [512],
    "loss.backbone": "vgg16",
    "loss.depth": 4,
    "loss.share": 1,
    "codes.batch_size": 64,
    "codes.rate": 1e-3,
    "encoders.batch_size": 64,
    "encoders.rate": 5e-4,
}

VGG_LOSS: dict[str, Any] = {
    "loss.backbone": "vgg16",
    "loss.depth": 5,
    "loss.share": 1,
    "loss.perceptual": 1,
    "loss.pixels": 1,
    "loss.edges": 0,
}

LORD_PAPER: dict[str, Any] = VGG_LOSS | {
    "content_size": 128,
    "content_noise": 1,
    "generator.widths": [256],
    "generator.hidden": [512, 1024],
    "generator.full_resolution": True,
    "encoder.widths": [64, 128, 256],
    "encoder.hidden": [256, 256],
    "encoder.full_resolution": True,
    "one_trunk": False,
    "codes.batch_size": 128,
    "codes.rate": 3e-4,
    "codes.final_share": 1e-5 / 3e-4,
    "codes.momentum": 0.5,
    "encoders.batch_size": 128,
    "encoders.rate": 1e-4,
    "encoders.final_share": 0.1,
    "encoders.momentum": 0.5,
    "synthesis.batch_size": 128,
    "synthesis.rate": 1e-4,
    "synthesis.encoder_rate": 1e-4,
    "synthesis.final_share": 0.1,
    "synthesis.momentum": 0.5,
    "synthesis.code_weight": 10,
}
