"""Rendered chairs, and models whose scores are known in advance."""

import itertools
import zlib
from functools import cache
from types import SimpleNamespace

import numpy as np
import torch

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet, to_float
from unbraid.data.synthetic.chairs import render_chairs
from unbraid.model.translation import Translator

SIZE = 32
AZIMUTHS = tuple(range(0, 360, 45))


def image_set(pixels, labels=None, **truth):
    hashes = np.array([zlib.crc32(image.tobytes()) for image in pixels], np.int64)
    if labels is not None:
        classes, numbers = np.unique(labels, return_inverse=True)
        truth |= {"classes": tuple(map(str, classes)), "labels": numbers}
    names = [f"{row}.png" for row in range(len(pixels))]
    return ImageSet(np.array(pixels), np.arange(len(pixels)), names, hashes, **truth)


def noise(count, size=16, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, size, size, 3), dtype=np.uint8)


@cache
def chairs(first=0, count=6):
    identities, azimuths = zip(
        *itertools.product(range(first, first + count), AZIMUTHS), strict=True
    )
    pixels = render_chairs(identities, azimuths, [20] * len(azimuths), SIZE)
    return image_set(pixels, identities, poses=np.array(azimuths).astype(str))


class StandIn(Translator):
    """Translates as a model does, by an `encode` and a `decode` of its own."""

    batch_size, classes, size = 32, (), SIZE

    def __init__(self):
        pass

    @property
    def networks(self):
        return SimpleNamespace(size=self.size, detail=None)


class Oracle(StandIn):
    """Recognises the first six chairs and their azimuths, and draws them with the renderer."""

    classes = tuple("012345")

    def encode(self, images):
        known = chairs().images(range(len(chairs())))
        rows = torch.cdist(images.flatten(1), known.flatten(1)).argmin(dim=1)
        views = len(AZIMUTHS)
        return Codes(torch.eye(views)[rows % views], label=torch.eye(6)[rows // views])

    def decode(self, codes):
        azimuths = [AZIMUTHS[view] for view in codes.content.argmax(dim=1)]
        identities = codes.label.argmax(dim=1).tolist()
        return to_float(
            torch.from_numpy(render_chairs(identities, azimuths, [20] * len(codes), SIZE))
        )

    def class_codes(self, name, count, seed=0):
        return Codes(torch.zeros(count, len(AZIMUTHS)), label=torch.eye(6)[[int(name)] * count])


class Copier(StandIn):
    """Both codes hold the whole image, and the decoder reads only one of them."""

    def __init__(self, code):
        self.code = code

    def encode(self, images):
        return Codes(images.flatten(1), images.flatten(1))

    def decode(self, codes):
        code = getattr(codes, self.code)
        side = round((code.shape[1] / 3) ** 0.5)
        return code.reshape(-1, 3, side, side)


class Constant(StandIn):
    def __init__(self, value=0.5, size=SIZE):
        self.value, self.size = value, size

    def encode(self, images):
        return Codes(torch.full((len(images), 4), self.value), torch.zeros(len(images), 4))

    def decode(self, codes):
        return codes.content.mean(dim=1).view(-1, 1, 1, 1).expand(-1, 3, self.size, self.size)
