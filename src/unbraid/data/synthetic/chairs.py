"""A small renderer of 3D chairs, whose identity and viewpoint are known exactly.

A chair is a list of axis-aligned boxes: x to its side, y up, z to its front. The camera is
orthographic, so each box is drawn by one slab test over the pixels that it can cover.
"""

import colorsys
import itertools
import random
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from unbraid.data.synthetic import scenes
from unbraid.errors import UnbraidError

Floats = NDArray[np.floating]
Span = tuple[float, float]

_SUPERSAMPLING = 3
_HALF_FRAME = 0.68
_GOLDEN_RATIO = 0.6180339887
_LIGHT = np.array([-0.45, 0.75, 0.48])  # Right, up and towards the camera.


def render_chairs(
    identities: Sequence[int], azimuths: Sequence[float], elevations: Sequence[float], size: int
) -> NDArray[np.uint8]:
    """One H x W x 3 image for each identity, azimuth and elevation (in degrees)."""
    images = np.empty((len(identities), size, size, 3), np.uint8)
    for row, view in enumerate(zip(identities, azimuths, elevations, strict=True)):
        images[row] = np.asarray(_render(int(view[0]), float(view[1]), float(view[2]), size))
    return images


def write_chairs(
    folder: Path,
    chairs: int,
    size: int = 64,
    azimuths: int = 24,
    elevations: Sequence[float] = (15, 30),
    first: int = 0,
    hard: bool = False,
) -> None:
    """Write chair_000/az000_el15.png and so on. Angles are whole degrees, as in the names.

    `hard` chairs share their colours, and each view is in a random scene that its name gives.
    """
    turns = [round(360 * step / azimuths) for step in range(azimuths)]
    try:
        for identity in range(first, first + chairs):
            chair = folder / f"chair_{identity:03d}"
            chair.mkdir(parents=True, exist_ok=True)
            for azimuth, elevation in itertools.product(turns, map(round, elevations)):
                name = f"az{azimuth:03d}_el{elevation:02d}"
                if hard:
                    scene, image = _render_in_scene(identity, azimuth, elevation, size)
                    name += f"_scene{scene}"
                else:
                    image = _render(identity, azimuth, elevation, size)
                image.save(chair / f"{name}.png", compress_level=1)
    except OSError as error:
        raise UnbraidError(
            f"Cannot write to {folder}: {error.strerror}. Check the free space and the permissions."
        ) from error


@lru_cache(maxsize=1024)
def _design(identity: int) -> tuple[Floats, Floats]:
    """A chair's boxes (N x 3 axes x low and high) and their colours (N x 3)."""
    rng = random.Random(identity)

    def between(low: float, high: float) -> float:
        return low + (high - low) * rng.random()

    width, depth = between(0.26, 0.42), between(0.24, 0.33)  # From the middle to the edge.
    seat = between(0.30, 0.52)
    cushion = seat + between(0.08, 0.16)
    top = max(between(0.88, 1.12), cushion + 0.36)
    bar = between(0.085, 0.125)
    across, along, rear = (-width, width), (-depth, depth), (-depth, bar - depth)
    sides = [(-width, bar - width), (width - bar, width)]
    front, middle = (depth - bar, depth), (-bar * 0.7, bar * 0.7)

    soft: list[tuple[Span, Span, Span]] = [(across, (seat, cushion), along)]
    frame: list[tuple[Span, Span, Span]] = []
    legs, back, arms = rng.random(), rng.random(), rng.random()
    if legs < 0.6:
        frame += [(x, (0, seat), z) for x in sides for z in (rear, front)]
        if legs < 0.18:
            frame += [(x, (0, bar * 0.8), along) for x in sides]
    elif legs < 0.8:
        frame += [(x, (0, seat), along) for x in sides]
    else:
        frame += [(middle, (0, seat), middle), (across, (0, bar), middle)]
        frame += [(middle, (0, bar), along)]
    if back < 0.5:
        soft += [(across, (cushion, top), rear)]
    else:
        rail = top - (between(0.2, 0.26) if back < 0.7 else bar * 1.2)
        soft += [(across, (rail, top), rear)]
        frame += [(x, (cushion, rail), rear) for x in sides]
        if back > 0.7:
            soft += [(middle, (cushion, rail), rear)]
    reach, elbow = (bar - depth, depth), cushion + between(0.17, 0.23)
    if arms < 0.2:
        soft += [(x, (cushion, elbow), reach) for x in sides]
    elif arms < 0.45:
        frame += [(x, (elbow - bar * 0.8, elbow), reach) for x in sides]
        frame += [(x, (cushion, elbow - bar * 0.8), front) for x in sides]

    # Golden-ratio steps keep the hues of neighbouring identities far apart.
    hue, saturation = identity * _GOLDEN_RATIO % 1, between(0.55, 0.95)
    paint = colorsys.hsv_to_rgb(hue, saturation, between(0.7, 0.98))
    wood = colorsys.hsv_to_rgb(hue, saturation * between(0.5, 1), between(0.35, 0.7))
    boxes = np.array(soft + frame)
    boxes[:, 1] -= top / 2
    # Scaled so that the chair fills the frame, yet fits it from any side up to 35 degrees above.
    tilts, radius = np.radians(np.arange(36)), np.hypot(width, depth)
    extent = max(radius, (top / 2 * np.cos(tilts) + radius * np.sin(tilts)).max())
    colours = np.array([paint] * len(soft) + [wood] * len(frame))
    return boxes * (0.99 * _HALF_FRAME / extent), colours


def _camera(azimuth: float, elevation: float) -> Floats:
    """Rows: right, up and towards the camera. The nudge keeps rays off the boxes' planes."""
    turn, tilt = np.radians([azimuth + 0.01, elevation + 0.01])
    right = [np.cos(turn), 0, -np.sin(turn)]
    up = [-np.sin(turn) * np.sin(tilt), np.cos(tilt), -np.cos(turn) * np.sin(tilt)]
    towards = [np.sin(turn) * np.cos(tilt), np.sin(tilt), np.cos(turn) * np.cos(tilt)]
    return np.array([right, up, towards])


def _render(identity: int, azimuth: float, elevation: float, size: int) -> Image.Image:
    (boxes, colours), camera = _design(identity), _camera(azimuth, elevation)
    faces = _faces(boxes, camera, size * _SUPERSAMPLING)
    return _painted(faces, colours, camera, _LIGHT).reduce(_SUPERSAMPLING)


def _render_in_scene(
    identity: int, azimuth: int, elevation: int, size: int
) -> tuple[int, Image.Image]:
    (boxes, colours), camera = _design(identity), _camera(azimuth, elevation)
    rng = np.random.default_rng([identity, azimuth, elevation % 360])
    number = int(rng.integers(1 << 30)) % len(scenes.SCENES)
    scene = scenes.SCENES[number]
    is_soft = (colours == colours[0]).all(axis=1, keepdims=True)
    shared = np.where(is_soft, *scenes.colours_of(identity)) * scene.tint
    faces = _faces(boxes, camera, size * _SUPERSAMPLING)
    painted = _painted(faces, shared, camera, np.array(scene.light))
    return number, scenes.photograph(painted, faces > 0, scene, size, rng)


def _faces(boxes: Floats, camera: Floats, side: int) -> NDArray[np.uint8]:
    """What each pixel sees: 0 for nothing, else 1 + 3 x its box + the axis of the face."""
    right, up, towards = camera
    grid = (np.arange(side) + 0.5) * (2 * _HALF_FRAME / side) - _HALF_FRAME
    # A pixel's ray meets the plane `axis = c` at height c / towards[axis] - offsets[axis].
    by_column = np.outer(right / towards, grid).astype(np.float32)
    by_row = np.outer(up / towards, -grid).astype(np.float32)
    offsets = by_column[:, None, :] + by_row[:, :, None]
    planes = np.sort(boxes / towards[:, None], axis=2).astype(np.float32)[..., None, None]

    screen = np.stack([-up, right], axis=1) * (side / (2 * _HALF_FRAME))
    centres = boxes.mean(axis=2) @ screen + side / 2
    radii = (boxes[..., 1] - boxes[..., 0]) / 2 @ np.abs(screen) + 1
    bounds = np.hstack([centres - radii, centres + radii]).clip(0, side).astype(int).tolist()

    nearest = np.full((side, side), -np.inf, np.float32)
    faces = np.zeros((side, side), np.uint8)
    for box, (top, left, bottom, end) in enumerate(bounds):
        area = np.s_[top:bottom, left:end]
        offset = offsets[:, top:bottom, left:end]
        entries = planes[box, :, 1] - offset
        entry = entries.min(axis=0)
        seen = (entry > (planes[box, :, 0] - offset).max(axis=0)) & (entry > nearest[area])
        np.copyto(nearest[area], entry, where=seen)
        for axis in range(3):
            np.copyto(faces[area], 1 + 3 * box + axis, where=seen & (entries[axis] == entry))
    return faces


def _painted(
    faces: NDArray[np.uint8], colours: Floats, camera: Floats, light: Floats
) -> Image.Image:
    shades = 0.5 + 0.55 * (np.sign(camera[2]) * (light @ camera)).clip(0, None)
    palette = np.vstack([[1, 1, 1], (colours[:, None] * shades[:, None]).reshape(-1, 3)])
    image = Image.fromarray(faces)
    image.putpalette((palette.clip(0, 1) * 255).round().astype(np.uint8).tobytes())
    return image.convert("RGB")
