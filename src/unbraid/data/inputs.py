"""Images for inference, in any form that the API accepts, through the decoder of training."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from unbraid.console import say
from unbraid.data.cache.pack import pack_files
from unbraid.data.decode import frame
from unbraid.data.framing import Framing
from unbraid.data.imageset import ImageSet, to_bytes, to_float
from unbraid.data.sources.discovery import Picture, candidates, gather, image_set
from unbraid.data.sources.listing import list_files
from unbraid.errors import UnbraidError

OneImage: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any] | Tensor
ImagesLike: TypeAlias = OneImage | Sequence[OneImage]

_FORMS = (
    "Pass a path, a PIL image, a list of either, a uint8 N x H x W x 3 array "
    "or a float N x 3 x H x W tensor in [0, 1]."
)
_SKIPS_NAMED = 10


def as_images(images: ImagesLike, framing: Framing) -> Tensor:
    """float N x 3 x size x size in [0, 1], on the CPU."""
    if isinstance(images, str | os.PathLike):
        images = [images]
    if isinstance(images, Image.Image):
        try:
            return to_float(torch.tensor(frame(images, framing))[None])
        except (OSError, ValueError) as error:
            raise UnbraidError(f"Cannot read the PIL image: {error}. Open it again.") from error
    if isinstance(images, np.ndarray | Tensor):
        return _from_array(images, framing)
    if not isinstance(images, Sequence) or isinstance(images, bytes):
        raise UnbraidError(f"A {type(images).__name__} is not an image. {_FORMS}")
    if not images:
        raise UnbraidError(f"The list of images is empty. {_FORMS}")
    paths = [Path(image) for image in images if isinstance(image, str | os.PathLike)]
    if len(paths) == len(images):
        opened = open_images(paths, framing)
        return opened.images(range(len(opened)))
    return torch.cat([as_images(image, framing) for image in images])


def open_images(paths: Sequence[Path], framing: Framing) -> ImageSet:
    """The images of files, folders and archives, in the order given and without labels."""
    paths = [Path(path).expanduser() for path in paths]
    if not paths:
        raise UnbraidError("No image was named. Name an image, a folder or an archive.")
    with ExitStack() as stack:
        listings = [stack.enter_context(list_files(path)) for path in paths]
        files = [file for listing in listings for file in candidates(listing)]
        pack = pack_files(files, framing, cache_small=False)
    pictures: list[Picture] = []
    folders: list[str] = []
    for path, listing, found in zip(paths, listings, gather(paths, listings, pack), strict=True):
        for name, reason in found.skipped[:_SKIPS_NAMED]:
            say(f"Skipped {path / name}: {reason}.")
        if len(found.skipped) > _SKIPS_NAMED:
            say(f"Skipped {len(found.skipped) - _SKIPS_NAMED:,} more files in {path}.")
        pictures += found.pictures
        folders += [(path.parent if listing.single else path).resolve().name] * len(found.pictures)
    names = _unique([picture.name for picture in pictures], folders)
    renamed = [picture._replace(name=name) for picture, name in zip(pictures, names, strict=True)]
    return image_set(pack, renamed)


def _unique(names: list[str], folders: list[str]) -> list[str]:
    """If names clash, lead each with its folder's; number those that still do."""
    if len(set(names)) == len(names):
        return names
    unique: dict[str, None] = {}
    copies: dict[PurePosixPath, int] = {}
    for folder, name in zip(folders, names, strict=True):
        path = free = PurePosixPath(folder, name)
        while str(free) in unique:
            copies[path] = copies.get(path, 1) + 1
            free = path.with_stem(f"{path.stem}-{copies[path]}")
        unique[str(free)] = None
    return list(unique)


def _from_array(array: NDArray[Any] | Tensor, framing: Framing) -> Tensor:
    described = f"{array.dtype} of shape {tuple(array.shape)}"
    if isinstance(array, np.ndarray):
        if array.dtype != np.uint8 and array.dtype.kind != "f":
            raise UnbraidError(f"Cannot use {described} as images. {_FORMS}")
        array = torch.from_numpy(array.copy())
    batch = array.detach().cpu()
    batch = batch[None] if batch.ndim == 3 else batch
    channels = 1 if batch.is_floating_point() else 3
    usable = batch.is_floating_point() or batch.dtype == torch.uint8
    if not usable or batch.ndim != 4 or batch.shape[channels] != 3 or not batch.numel():
        raise UnbraidError(f"Cannot use {described} as images. {_FORMS}")
    if batch.is_floating_point():
        low, high = float(batch.min()), float(batch.max())
        if not -0.01 <= low <= high <= 1.01:
            raise UnbraidError(f"The images run from {low:g} to {high:g}. Scale them to [0, 1].")
        if batch.shape[2:] == (framing.size, framing.size):
            return batch.float().clamp(0, 1)
        batch = to_bytes(batch.float())
    framed = [frame(Image.fromarray(pixels), framing) for pixels in batch.numpy()]
    return to_float(torch.from_numpy(np.stack(framed)))
