"""A whole photo in another pose or with other traits: as a preview, at full size, or as a clip."""

import copy
import functools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from unbraid.apps.explorer.library import Upload
from unbraid.apps.explorer.studio import END_DEVIATIONS, Moves, Studio
from unbraid.data.decode import faults_of
from unbraid.data.traits import attributes_of
from unbraid.data.video import Clip
from unbraid.errors import UnbraidError
from unbraid.model.puppet import Pose, Puppet, Shot, pose_of, traits_named
from unbraid.model.reposing import motion
from unbraid.pictures.canvas import MARGIN
from unbraid.pictures.clips import Timed, save_clip
from unbraid.pictures.files import to_pil

MOST_FRAMES = 1800
View = Literal["whole", "close", "icon", "clip", "full"]
"""Previews of the photo and of its subject, and the sizes of a clip and of a download."""
_PREVIEWS = ("whole", "close", "icon")
_LONGEST_SIDES = {"whole": 640, "close": 512, "icon": 96, "clip": 1920}
_MARGINS = {"close": MARGIN, "icon": 1.0}
_Strength = Annotated[float, Field(ge=-3, le=3)]


class Changes(BaseModel):
    """What is asked of a photo. Its traits are changed first, and then its pose."""

    model_config = ConfigDict(allow_inf_nan=False)

    photo: str
    view: View = "full"
    like: str | None = None
    """The picture or clip whose pose it takes."""
    strength: _Strength = 1
    moves: Moves = []
    to: list[str] = []
    edit: _Strength = 1
    """The strength of the traits `to`."""


class Result(NamedTuple):
    picture: Image.Image
    drawn: bool
    """Whether the generator drew the subject, so that it has none of the photo's own pixels."""


@dataclass
class Progress:
    stopped: Callable[[], bool]
    frames: int = 0


class Editor:
    def __init__(self, studio: Studio) -> None:
        self.studio, self.library, self.model = studio, studio.library, studio.model
        # A slider asks for the same preview again and again. Full sizes are too large to keep.
        self._preview = functools.lru_cache(4)(self._shot)
        self._preview_puppet = functools.lru_cache(4)(self._puppet)

    @functools.cached_property
    def attributes(self) -> list[list[str]]:
        """For each attribute that can be edited, its traits."""
        every = attributes_of(self.model.classes) if self.model.classes else []
        learned = ([trait for trait in traits if self._knows(trait)] for traits in every)
        return [traits for traits in learned if traits]

    def _knows(self, trait: str) -> bool:
        try:
            return bool(traits_named(self.model.require_detail(), trait))
        except UnbraidError:
            return False

    @functools.cached_property
    def _steps(self) -> list[tuple[Pose, Pose]]:
        """The poses at the two ends of each main direction of the content."""
        pose = functools.partial(pose_of, self.model.require_detail())
        return [
            (pose(self.studio.end_of(direction, -1)), pose(self.studio.end_of(direction, 1)))
            for direction in range(len(self.studio.directions["content"]))
        ]

    def describe(self, key: str, view: View) -> dict[str, Any]:
        shot = self.shot(key, view)
        x, y = (axis[[0, 1, 3, 2]].tolist() for axis in shot.box.corners())
        return {
            "size": shot.picture.size,
            "outline": list(zip(x, y, strict=True)),
            "subjects": self.library.picture(key).subjects,
        }

    def shot(self, key: str, view: View) -> Shot:
        return (self._preview if view in _PREVIEWS else self._shot)(key, view)

    def _shot(self, key: str, view: View) -> Shot:
        shot = self.library.shot(key)
        if view in _MARGINS:
            shot = _close_up(shot, _MARGINS[view])
        return shot if view == "full" else _shrunk(shot, _LONGEST_SIDES[view])

    def result(self, asked: Changes) -> Result:
        if not self.library.has_detail:
            return Result(self._from_codes(asked), drawn=True)
        puppet = self._edited(asked)
        if asked.like is None and not any(asked.moves):
            return Result(puppet.shot.picture.copy(), drawn=False)
        pose = self._moved(puppet.pose, asked.moves)
        if asked.like is not None:
            like = pose_of(puppet.translator, self.library.picture(asked.like).image)
            pose = pose.moved(puppet.pose, like, asked.strength)
        picture = puppet.posed(pose)
        return Result(picture, drawn=puppet.drawn > 0)

    def _from_codes(self, asked: Changes) -> Image.Image:
        own, like = (
            self.library.picture(key).encoded for key in (asked.photo, asked.like or asked.photo)
        )
        codes = self.model.translator.mixed(own, like, {"content": asked.strength})
        return to_pil(self.model.translator.decode(self.studio.moved(codes, asked.moves))[0])

    def _edited(self, asked: Changes) -> Puppet:
        make = self._preview_puppet if asked.view in _PREVIEWS else self._puppet
        # A copy, so that each request counts its own drawn poses.
        return copy.copy(make(asked.photo, asked.view, tuple(asked.to), asked.edit))

    def _puppet(self, key: str, view: View, traits: tuple[str, ...], strength: float) -> Puppet:
        translator, shot = self.model.require_detail(), self.shot(key, view)
        if traits:
            edited = Puppet(translator, shot).edited(traits_named(translator, traits), strength)
            shot = replace(shot, picture=edited)
        return Puppet(translator, shot)

    def _moved(self, pose: Pose, moves: list[float]) -> Pose:
        for (start, end), deviations in zip(self._steps, moves, strict=False):
            pose = pose.moved(start, end, deviations / (2 * END_DEVIATIONS))
        return pose

    def add_clip(self, upload: Upload) -> dict[str, Any]:
        with _opened(upload) as clip:
            frames = clip.count()
        if frames > MOST_FRAMES:
            raise UnbraidError(
                f"{upload.name} has {frames:,} frames, and the limit here is {MOST_FRAMES:,}. "
                "`unbraid repose` takes a clip of any length."
            )
        key = upload.key()
        self.library.files[key] = upload
        return {"key": key, "frames": frames}

    def first_frame(self, key: str) -> Image.Image:
        with _opened(self.library.files[key]) as clip, closing(clip.frames()) as frames:
            return next(frames).picture(128)

    def animate(self, asked: Changes, progress: Progress) -> tuple[bytes, bool]:
        """An MP4 file, and whether the generator drew any of its frames."""
        if asked.like is None:
            raise UnbraidError("Choose a clip to animate the photo with.")
        upload, puppet = self.library.files[asked.like], self._edited(asked)
        start = self._moved(puppet.pose, asked.moves)

        def frames(clip: Clip) -> Iterator[Timed]:
            for seconds, pose in motion(self.model, puppet.translator, clip, start, asked.strength):
                if progress.stopped():
                    raise UnbraidError("The animation was stopped.")
                yield seconds, puppet.posed(pose)
                progress.frames += 1

        with _opened(upload) as clip:
            path = clip.path.with_name("animated.mp4")
            save_clip(frames(clip), clip.rate, path)
            return path.read_bytes(), puppet.drawn > 0


@contextmanager
def _opened(upload: Upload) -> Iterator[Clip]:
    """Its file exists only meanwhile, and errors call it by the user's name for it."""
    # A reader that an error has left open holds the file on Windows.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "clip")
        path.write_bytes(upload.content)
        try:
            with faults_of(path):
                yield Clip(path)
        except UnbraidError as error:
            raise UnbraidError(error.args[0].replace(str(path), upload.name)) from None


def _close_up(shot: Shot, margin: float) -> Shot:
    x, y = shot.box.grown(margin).corners()
    left, right = (int(edge.clamp(0, shot.picture.width)) for edge in x.aminmax())
    top, bottom = (int(edge.clamp(0, shot.picture.height)) for edge in y.aminmax())
    box = replace(shot.box, x=shot.box.x - left, y=shot.box.y - top)
    return Shot(shot.picture.crop((left, top, right, bottom)), box)


def _shrunk(shot: Shot, longest_side: int) -> Shot:
    picture = shot.picture.copy()
    picture.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    return Shot(picture, shot.box.scaled(max(picture.size) / max(shot.picture.size)))
