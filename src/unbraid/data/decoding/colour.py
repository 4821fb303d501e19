"""Any mode and colour profile, as opaque sRGB."""

import io
import itertools
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from unbraid.data.framing import Framing


def to_srgb(image: Image.Image, profile: bytes | None, framing: Framing) -> Image.Image:
    """The image itself, if there is nothing to do."""
    if image.mode == "CMYK" and profile:
        screen = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB")  # type: ignore[assignment]
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    if profile and framing.decoder > 1 and (transform := _transform(profile, mode)):
        image = transform.apply(image)
    if mode == "RGB":
        return image
    backdrop = Image.new("RGB", image.size, framing.background)
    backdrop.paste(image, mask=image)
    return backdrop


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB under any of its names, and for a profile that a viewer would ignore."""
    try:
        screen = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), screen, mode, mode)
    except ImageCms.PyCMSError:
        return None
    cube = np.array([list(itertools.product(range(0, 256, 51), repeat=3))], np.uint8)
    moved = transform.apply(Image.fromarray(cube).convert(mode)).convert("RGB")
    return transform if np.abs(np.asarray(moved, int) - cube).max() > 3 else None
