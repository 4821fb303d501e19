"""What makes the hard chairs hard: shared colours, and backdrops, light and noise that vary.

The scene counts as part of the pose, so a translation must take it from the content image.
"""

import random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Triple = tuple[float, float, float]

_PAINTS = ((0.85, 0.2, 0.2), (0.2, 0.4, 0.85), (0.25, 0.7, 0.3), (0.9, 0.8, 0.3))
_WOODS = ((0.45, 0.28, 0.15), (0.2, 0.2, 0.22))
_EXPOSURE, _NOISE = 0.03, 0.02


class Scene(NamedTuple):
    wall: Triple
    floor: Triple
    light: Triple
    """Its direction: right, up and towards the camera."""
    tint: Triple


SCENES = (
    Scene((0.9, 0.88, 0.8), (0.7, 0.6, 0.45), (-0.45, 0.75, 0.48), (1.0, 0.97, 0.9)),
    Scene((0.55, 0.7, 0.9), (0.5, 0.55, 0.6), (0.6, 0.6, 0.53), (0.9, 0.95, 1.0)),
    Scene((0.6, 0.75, 0.55), (0.4, 0.55, 0.35), (0.0, 0.95, 0.3), (0.95, 1.0, 0.95)),
    Scene((0.85, 0.6, 0.6), (0.75, 0.7, 0.7), (-0.8, 0.35, 0.49), (1.0, 0.9, 0.9)),
    Scene((0.4, 0.4, 0.5), (0.55, 0.5, 0.55), (0.75, 0.3, 0.59), (0.8, 0.8, 0.85)),
    Scene((0.75, 0.65, 0.85), (0.85, 0.8, 0.6), (0.1, 0.4, 0.91), (0.92, 0.88, 0.95)),
)


def colours_of(identity: int) -> tuple[Triple, Triple]:
    """A chair's paint and wood: one of only eight combinations."""
    rng = random.Random(f"colours {identity}")
    return rng.choice(_PAINTS), rng.choice(_WOODS)


def photograph(
    chair: Image.Image, mask: NDArray[np.bool_], scene: Scene, size: int, rng: np.random.Generator
) -> Image.Image:
    """The chair before its backdrop, reduced to `size`, with a camera's exposure and noise."""
    backdrop = np.linspace(scene.wall, scene.floor, len(mask))[:, None]
    whole = np.where(mask[..., None], np.asarray(chair) / 255, backdrop)
    factor = len(mask) // size
    small = whole.reshape(size, factor, size, factor, 3).mean(axis=(1, 3))
    exposed = small * rng.normal(1, _EXPOSURE) + rng.normal(0, _NOISE, small.shape)
    return Image.fromarray((exposed.clip(0, 1) * 255).round().astype(np.uint8))
