"""Whole photos with their subject in another pose, or with other attributes, as files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from PIL import Image

from unbraid.console import progress_bar, say
from unbraid.data.decode import Unreadable, is_signed
from unbraid.data.inputs import ImagesLike, report_skipped
from unbraid.data.sources.discovery import candidates, natural
from unbraid.data.sources.files import File, Listing
from unbraid.data.sources.listing import list_files
from unbraid.data.video import is_clip
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path, distinct_stems, png_names
from unbraid.model import Model, as_model
from unbraid.model.puppet import Puppet, check_strength, traits_named
from unbraid.model.reposing import (
    Photo,
    animated,
    one_file,
    poses_in,
    puppet_of,
    read_shot,
    say_drawn,
)
from unbraid.outputs import is_folder, make_folder, output_file, output_folder
from unbraid.pictures.clips import CLIP_SUFFIXES, save_clip
from unbraid.pictures.files import PICTURE_SUFFIXES, save_photo

_LONGEST_CLIP_SIDE = 1920

_Maker = Callable[[Puppet], Iterator[Image.Image]]


def repose(
    model: Model | AnyPath,
    photo: Photo,
    *,
    like: ImagesLike,
    out: AnyPath,
    also: Sequence[Photo] = (),
    strength: float = 1.0,
    force: bool = False,
    find: bool = True,
    subject: int = 1,
) -> int:
    """Write `photo`, or each photo of a folder, in the pose of each picture of `like`.

    A clip as `like` makes a .mp4 or .gif. Returns how many pictures or frames were written. For
    pictures in memory, and for the options, see `model.repose`.
    """
    model, inputs = as_model(model).finding(find, subject), [photo, like, also]
    check_strength(strength)
    translator = model.require_detail()
    if is_clip(like):
        path = output_file(out, CLIP_SUFFIXES, [model, *inputs], force)
        puppet = puppet_of(model, translator, photo, also, _LONGEST_CLIP_SIDE)
        rate, length, frames = animated(model, puppet, as_path(like), strength)
        with progress_bar() as bar, closing(frames):
            count = save_clip(bar.track(frames, length, description="Animating"), rate, path)
        say_drawn(puppet.drawn, count)
        return count
    if also and _is_many(photo):
        raise UnbraidError("--also shows one subject from other sides. Name one photo, not many.")
    names, poses = poses_in(model, translator, like)

    def make(puppet: Puppet) -> Iterator[Image.Image]:
        return (puppet.towards(pose, strength) for pose in poses)

    endings = [f"__{stem}" for stem in distinct_stems(names)] if len(names) > 1 else [""]
    return _write(model, photo, also, make, endings, out, inputs, force)


def edit(
    model: Model | AnyPath,
    photo: Photo,
    *,
    to: str | Sequence[str],
    out: AnyPath,
    strength: float = 1.0,
    force: bool = False,
    find: bool = True,
    subject: int = 1,
) -> int:
    """Write `photo`, or each photo of a folder, with the classes or attributes `to`.

    Returns how many pictures were written. For a picture in memory, see `model.edit`.
    """
    model = as_model(model).finding(find, subject)
    check_strength(strength)
    traits = traits_named(model.require_detail(), to)

    def make(puppet: Puppet) -> Iterator[Image.Image]:
        yield puppet.edited(traits, strength)

    return _write(model, photo, (), make, [""], out, [photo], force)


def _is_many(photo: Photo) -> bool:
    return not isinstance(photo, Image.Image) and as_path(photo).is_dir()


def _write(
    model: Model,
    photo: Photo,
    also: Sequence[Photo],
    make: _Maker,
    endings: list[str],
    out: AnyPath,
    inputs: Sequence[object],
    force: bool,
) -> int:
    """Each photo gives one picture for each of `endings`."""
    translator, inputs = model.require_detail(), [model, *inputs]
    files, listing = _photos(photo)
    stems = [name.removesuffix(".png") for name in png_names([file.name for file in files])]
    names = [[f"{stem}{ending}.png" for ending in endings] for stem in stems]
    if in_folder := is_folder(out, PICTURE_SUFFIXES):
        folder = output_folder(out, (name for some in names for name in some), inputs, force)
    elif (count := len(files) * len(endings)) == 1:
        path = output_file(out, PICTURE_SUFFIXES, inputs, force)
        folder, names = path.parent, [[path.name]]
    else:
        raise UnbraidError(f"{out} can hold one picture, and there are {count:,}. Name a folder.")

    written, drawn, skipped = 0, 0, list[tuple[str, str]]()
    with progress_bar() as bar:
        for file, some in bar.track(zip(files, names, strict=True), len(files), description=""):
            try:
                if listing is None:
                    puppet = puppet_of(model, translator, photo, also)
                else:
                    puppet = Puppet(translator, read_shot(model, file))
            except Unreadable as fault:
                skipped.append((file.name, str(fault)))
                continue
            if in_folder:
                make_folder(folder)
            for name, picture in zip(some, make(puppet), strict=True):
                save_photo(picture, folder / name)
            written, drawn = written + len(some), drawn + puppet.drawn
    if not written:
        raise UnbraidError(f"Nothing was written. Cannot use {skipped[0][0]}: {skipped[0][1]}.")
    if listing is not None and not isinstance(photo, Image.Image):
        report_skipped(as_path(photo), listing, listing.skipped + skipped)
    say_drawn(drawn, written)
    return written


def _photos(photo: Photo) -> tuple[list[File], Listing | None]:
    """With the listing, if `photo` is a folder."""
    if isinstance(photo, Image.Image) or not _is_many(photo):
        return [one_file(photo)], None
    with list_files(as_path(photo)) as listing:
        files = sorted(candidates(listing), key=lambda file: natural(file.name))
    if not files:
        raise UnbraidError(f"{photo} holds no image. Name a photo, or a folder of photos.")
    theirs = [file for file in files if not is_signed(Path(str(file.place)))]
    if theirs and len(theirs) < len(files):
        say(f"Skipped {len(files) - len(theirs):,} pictures in {photo} that unbraid made.")
    return theirs or files, listing
