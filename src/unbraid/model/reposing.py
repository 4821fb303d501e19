"""From the photos and clips that users name to puppets and their poses."""

import copy
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from PIL import Image

from unbraid.console import say
from unbraid.data.boxes import cut_out
from unbraid.data.decode import Unreadable, faults_of, frame_box, read_photo
from unbraid.data.inputs import ImagesLike
from unbraid.data.sources.files import File
from unbraid.data.video import Clip, is_clip
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath, as_path
from unbraid.model.detail import DetailTranslator
from unbraid.model.puppet import Pose, Puppet, Shot, check_strength, pose_of
from unbraid.pictures.clips import Timed
from unbraid.sizes import sides
from unbraid.subject.locator import NO_SUBJECT, TAKE_THE_NEXT, as_crops
from unbraid.subject.tracking import track

if TYPE_CHECKING:
    from unbraid.model.model import Model

Photo: TypeAlias = AnyPath | Image.Image
_TRACKED_SIDE = 480
_LOOKS_A_SECOND = 3
_STEADYING = 0.04
"""Seconds over which poses are averaged, against flicker."""


def read_shot(model: "Model", file: File) -> Shot:
    """Raises Unreadable, also if it shows no subject."""
    photo = read_photo(file.source(), model.framing, file.name)
    box = frame_box(photo.size, model.framing)
    if model.locator is None or model.subject is None:
        return Shot(photo.image, box)
    found = model.locator.location(photo, model.framing, model.subject)
    crops = as_crops([file], {0: found}, model.subject, TAKE_THE_NEXT)
    if crops.refused:
        raise Unreadable(crops.refused[0])
    for note in crops.notes:
        say(note)
    return Shot(photo.image, crops.boxes.get(0, box))


def motion(
    model: "Model", translator: DetailTranslator, clip: Clip, start: Pose, strength: float
) -> Iterator[tuple[Fraction, Pose]]:
    """For each frame, its time, and `start` moved as the clip's subject has since it first showed.

    Where the subject is out of sight, the last pose is held.
    """
    first, steady, missing, count = None, start, 0, 0
    share = 1 / (1 + _STEADYING * float(clip.rate))
    for count, (seconds, shot) in enumerate(_shots(model, clip), 1):  # noqa: B007 (for the notice)
        if shot is None:
            missing += 1
        else:
            pose = pose_of(translator, cut_out(shot.picture, shot.box, *sides(model.size)))
            first = first or pose
            steady = steady.moved(steady, start.moved(first, pose, strength), share)
        yield seconds, steady
    if first is None:
        raise UnbraidError(f"Cannot use {clip.path}: {NO_SUBJECT}.")
    if missing:
        say(f"No subject was found in {missing:,} of {count:,} frames. They hold the last pose.")


def _shots(model: "Model", clip: Clip) -> Iterator[tuple[Fraction, Shot | None]]:
    with faults_of(clip.path), closing(clip.frames()) as frames:
        timed = ((frame.seconds, frame.picture(_TRACKED_SIDE)) for frame in frames)
        if model.locator is None or model.subject is None:
            for seconds, picture in timed:
                yield seconds, Shot(picture, frame_box(picture.size, model.framing))
            return
        every = min(max(round(clip.rate / _LOOKS_A_SECOND), 1), 40)
        tracked = track(model.locator.finder, timed, lambda frame: frame[1], every)
        for (seconds, picture), box in tracked:
            yield seconds, None if box is None else Shot(picture, box)


def one_file(photo: Photo) -> File:
    if isinstance(photo, Image.Image):
        return File("image", 1, "", lambda: photo)
    return File(as_path(photo).name, 1, "", str(as_path(photo)))


def puppet_of(
    model: "Model",
    translator: DetailTranslator,
    photo: Photo,
    also: Sequence[Photo] = (),
    longest_side: int | None = None,
) -> Puppet:
    shots = []
    for one in (photo, *(also if isinstance(also, list | tuple) else [also])):
        with faults_of("the PIL image" if isinstance(one, Image.Image) else one):
            shots.append(read_shot(model, one_file(one)))
    picture, box = shots[0].picture, shots[0].box
    if longest_side and (scale := longest_side / max(picture.size)) < 1:
        width, height = (max(round(side * scale), 1) for side in picture.size)
        say(f"The clip is {width} x {height}: players cannot show it as large as the photo.")
        shots[0] = Shot(
            picture.resize((width, height), Image.Resampling.LANCZOS), box.scaled(scale)
        )
    return Puppet(translator, shots[0], shots[1:])


def poses_in(
    model: "Model", translator: DetailTranslator, like: ImagesLike
) -> tuple[list[str], list[Pose]]:
    """Each picture's name and pose, with its most prominent subject."""
    model = copy.copy(model)
    model.subject = model.subject and 1
    images = model.open(like)
    return list(images.names), [pose_of(translator, image) for image in images.batches(1)]


def animated(
    model: "Model", puppet: Puppet, path: Path, strength: float
) -> tuple[Fraction, int | None, Generator[Timed, None, None]]:
    """The clip's rate, its length if that is known, and the photo for each of its frames."""
    with faults_of(path):
        clip = Clip(path)
    poses = motion(model, puppet.translator, clip, puppet.pose, strength)
    return clip.rate, clip.length, ((seconds, puppet.posed(pose)) for seconds, pose in poses)


def reposed(
    model: "Model", photo: Photo, like: ImagesLike, also: Sequence[Photo], strength: float
) -> list[Image.Image]:
    check_strength(strength)
    translator = model.require_detail()
    puppet = puppet_of(model, translator, photo, also)
    if is_clip(like):
        pictures = [picture for _, picture in animated(model, puppet, as_path(like), strength)[2]]
    else:
        poses = poses_in(model, translator, like)[1]
        pictures = [puppet.towards(pose, strength) for pose in poses]
    say_drawn(puppet.drawn, len(pictures))
    return pictures


def say_drawn(drawn: int, count: int) -> None:
    if drawn:
        which = "The pose is" if count == 1 else f"{drawn:,} of the {count:,} poses are"
        say(
            f"{which} out of the photo's reach, so the generator drew the subject. A photo from "
            "that side (--also) or a lower --strength keeps its own detail."
        )
