"""Images for inference, in any form that the API accepts, through the decoder of training."""

import os
from collections.abc import Iterable, Sequence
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
from unbraid.data.crops import Cropper, cropped
from unbraid.data.decode import Original, Unreadable, faults_of, frame, read_photo
from unbraid.data.framing import Framing
from unbraid.data.imageset import ImageSet, to_float
from unbraid.data.sources.containers import ROW_SUFFIXES
from unbraid.data.sources.discovery import Picture, candidates, gather, image_set
from unbraid.data.sources.files import File, Listing, Source
from unbraid.data.sources.listing import list_files
from unbraid.data.sources.memory import DataLike, as_pixels, as_source, check_range, checked_axes
from unbraid.errors import UnbraidError
from unbraid.files import as_paths
from unbraid.sizes import sides

OneImage: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any] | Tensor
ImagesLike: TypeAlias = OneImage | Sequence[OneImage] | DataLike

_SKIPS_NAMED = 10


def as_images(images: ImagesLike, framing: Framing, cropper: Cropper | None = None) -> Tensor:
    """float N x 3 x H x W in [0, 1], on the CPU."""
    if isinstance(images, Image.Image):
        with faults_of("the PIL image"):
            return picture_as_image(images, "the PIL image", framing, cropper)
    if isinstance(images, np.ndarray | Tensor):
        return _from_array(images, framing)
    if not isinstance(images, list | tuple) or not images:
        sources = [as_source(images)]
    elif all(isinstance(image, str | os.PathLike) for image in images):
        sources = [as_source(image) for image in images]
    else:
        return torch.cat([as_images(image, framing, cropper) for image in images])
    opened = open_images(sources, framing, cropper)
    return opened.images(range(len(opened)))


def picture_as_image(
    picture: Image.Image | bytes, name: str, framing: Framing, cropper: Cropper | None
) -> Tensor:
    """One picture in memory, as 1 x 3 x H x W. Raises Unreadable."""
    files = [File(name, 1, "", lambda: picture)]
    pack = pack_files(files, framing, cache_small=False)
    if cropper is not None:
        pack = cropped(files, pack, cropper(files, pack), cache_small=False)
    if pack.faults:
        raise Unreadable(pack.faults[0])
    for note in pack.notes:
        say(note)
    return to_float(torch.from_numpy(pack.pixels[np.array([0])]))


def open_any(images: ImagesLike, framing: Framing, cropper: Cropper | None = None) -> ImageSet:
    """Any number of images, in any form. A list may name folders too."""
    if isinstance(images, Image.Image) or getattr(images, "ndim", None) == 3:
        images = [images]
    return open_images(as_paths(images) or [as_source(images)], framing, cropper)


def open_images(
    paths: Sequence[Source], framing: Framing, cropper: Cropper | None = None
) -> ImageSet:
    """The images of files, folders, archives and containers, in that order and without labels."""
    paths = [as_source(path) for path in paths]
    if not paths:
        raise UnbraidError("No image was named. Name an image, a folder or an archive.")
    with ExitStack() as stack:
        listings = [stack.enter_context(list_files(path, containers=True)) for path in paths]
        files = [file for listing in listings for file in candidates(listing)]
        pack = pack_files(files, framing, cache_small=False)
        if cropper is not None:
            pack = cropped(files, pack, cropper(files, pack), cache_small=False)
    for note in pack.notes:
        say(note)
    pictures: list[Picture] = []
    folders: list[str] = []
    for path, listing, found in zip(paths, listings, gather(paths, listings, pack), strict=True):
        report_skipped(path, listing, found.skipped)
        pictures += found.pictures
        folders += [_folder_of(path, listing).resolve().name] * len(found.pictures)
    names = _unique([picture.name for picture in pictures], folders)
    renamed = [picture._replace(name=name) for picture, name in zip(pictures, names, strict=True)]
    return image_set(pack, renamed)


def report_skipped(path: Source, listing: Listing, skipped: Sequence[tuple[str, str]]) -> None:
    for name, reason in skipped[:_SKIPS_NAMED]:
        say(f"Skipped {_folder_of(path, listing) / name}: {reason}.")
    if len(skipped) > _SKIPS_NAMED:
        say(f"Skipped {len(skipped) - _SKIPS_NAMED:,} more files in {path}.")


def _folder_of(path: Source, listing: Listing) -> Path:
    """What the listing's names are relative to."""
    place = path if isinstance(path, Path) else Path("images")
    return place.parent if listing.single or place.name.lower().endswith(ROW_SUFFIXES) else place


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
    axes = checked_axes(array)
    batch = array if axes.stacked else array[None]
    if "float" in str(batch.dtype) and batch.shape[1:] == (3, *sides(framing.size)[::-1]):
        floats = torch.from_numpy(batch.copy()) if isinstance(batch, np.ndarray) else batch.detach()
        floats = floats.cpu().float()
        check_range(floats)
        return floats.clamp(0, 1)
    return _framed((as_pixels(image, axes) for image in batch), framing)


def _framed(images: Iterable[Original], framing: Framing) -> Tensor:
    framed = [frame(read_photo(image, framing), framing) for image in images]
    return to_float(torch.from_numpy(np.stack(framed)))
