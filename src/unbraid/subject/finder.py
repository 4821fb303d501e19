"""Finding a picture's subject: a look at all of it, then closer looks at the likely places."""

import math
from dataclasses import dataclass, field, replace

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.boxes import Box, cell_centres, cut_out
from unbraid.nn.dinov2 import PATCH
from unbraid.subject.features import PatchFeatures, whole_features
from unbraid.subject.search import Matches
from unbraid.subject.templates import Templates

WORKING_SIDE = 700
"""A subject a sixth as large still has about as many pixels as a closer look takes."""
LEAST_SCORE = 0.35
_SURE, _CLEAR, _RIVAL = 0.7, 0.5, 0.8
_PATCHES, _GLANCE_PATCHES = 520, 240
_MOST_SUBJECTS, _MOST_TRIED = 24, 3
_LEAST_TILT, _SETTLED, _SPECK = 5.0, 0.65, 1 / 16


@dataclass(frozen=True)
class Subject:
    box: Box
    """The part of the picture that is framed as the training images are."""
    score: float
    """About 0.9 for a subject like theirs, and down to 0.35 for a related one."""
    mask: Tensor = field(repr=False, compare=False)
    """Rows x columns over the box, from 0 on the backdrop to 1 on the subject."""
    count: int = 1
    """How many subjects the picture shows."""

    def scaled(self, factor: float) -> "Subject":
        return replace(self, box=self.box.scaled(factor))


@dataclass(frozen=True)
class Finder:
    extract: PatchFeatures
    templates: Templates

    def find(self, picture: Image.Image, rank: int = 1) -> Subject | None:
        """The most prominent subject of an RGB picture or, if it shows several, that of `rank`."""
        factor = max(min(picture.size) // WORKING_SIDE, 1)
        picture = picture.reduce(factor) if factor > 1 else picture
        found = self._glance(picture) if self.templates.discovered and rank == 1 else None
        found = found or self._search(picture, rank)
        if (
            found is None
            or found.score < LEAST_SCORE
            or found.box.side < _SPECK * min(picture.size)
        ):
            return None
        box = found.box if abs(found.box.tilt) > _LEAST_TILT else replace(found.box, tilt=0.0)
        return replace(found, box=box).scaled(factor)

    def is_framed(self, picture: Image.Image, frame: Box) -> bool:
        """Whether `frame` holds a subject about as well as any box near it would."""
        window, features, matches = self._window(picture, frame, 1.3)
        start = _middle(features, window, frame)
        score, (best, _) = float(matches.scores(start[None])), matches.climb(start, 0.0)
        return score > _CLEAR and score > 0.93 * best

    def look_closer(self, picture: Image.Image, box: Box, margin: float) -> Subject:
        """The best fit within a window `margin` times the box."""
        window, features, matches = self._window(picture, box, margin)
        # A tilt is undone only where the training images had none: in photos it may be the pose.
        upright = None if self.templates.discovered else -math.radians(box.tilt)
        score, best = matches.climb(_middle(features, window, box), upright)
        (x, y, side, tilt), (rows, columns) = best.tolist(), features.shape[:2]
        inner = Box.of_side(x, y, side, self.templates.aspect, math.degrees(tilt))
        x, y = map(float, window.point(best[0] / columns - 0.5, best[1] / rows - 0.5))
        found = replace(inner.grown(window.width / columns), x=x, y=y, tilt=box.tilt + inner.tilt)
        return Subject(found, score, self._mask(features, inner))

    def _glance(self, picture: Image.Image) -> Subject | None:
        """Half the work, which is enough for most photos of a folder."""
        clear, _ = self._candidates(picture, _GLANCE_PATCHES)
        if not clear:
            return None
        found = self.look_closer(picture, clear[0], 1.4)
        if found.box.overlap(clear[0]) < _SETTLED:
            found = self.look_closer(picture, found.box, 1.3)
        return replace(found, count=len(clear)) if found.score > _SURE else None

    def _search(self, picture: Image.Image, rank: int) -> Subject | None:
        clear, doubtful = self._candidates(picture, _PATCHES)
        boxes = clear[rank - 1 : rank] if rank > 1 and len(clear) > 1 else clear + doubtful
        tried: list[Subject] = []
        for box in boxes[:_MOST_TRIED]:
            tried.append(self.look_closer(picture, box, 1.7))
            if tried[-1].score > _SURE:
                break
        top = max((subject.score for subject in tried), default=0)
        if top < LEAST_SCORE / 2:
            return None
        best = next(subject for subject in tried if subject.score >= _RIVAL * top)
        return replace(self.look_closer(picture, best.box, 1.3), count=max(len(clear), 1))

    def _candidates(self, picture: Image.Image, patches: int) -> tuple[list[Box], list[Box]]:
        """Those that are clearly subjects, the most prominent first, and then the next best."""
        features, aspect = whole_features(self.extract, picture, patches), self.templates.aspect
        small = Matches(features, self.templates.coarse, aspect, ring=1)
        peaks = small.peaks(_MOST_SUBJECTS, Matches(features, self.templates.fine, aspect))
        boxes = [(score, in_pixels(box, features, picture, aspect)) for score, box in peaks]
        count = sum(score > max(_CLEAR, _RIVAL * peaks[0][0]) for score, _ in boxes)
        clear = sorted(boxes[:count], key=lambda found: -(found[0] ** 2) * found[1].side)
        return [box for _, box in clear], [box for _, box in boxes[count:]]

    def _window(self, picture: Image.Image, box: Box, margin: float) -> tuple[Box, Tensor, Matches]:
        rows, columns = (round(1.3 * count) for count in self.templates.fine.masks.shape[1:])
        pitch = box.side * margin / math.sqrt(rows * columns)
        window = replace(box, width=columns * pitch, height=rows * pitch)
        features = self.extract(cut_out(picture, window, columns * PATCH, rows * PATCH))[0]
        x, y = window.point(*cell_centres(rows, columns))
        seen = (x > 0) & (x < picture.width) & (y > 0) & (y < picture.height)
        matches = Matches(features, self.templates.fine, self.templates.aspect, seen.float())
        return window, features, matches

    def _mask(self, features: Tensor, box: Box) -> Tensor:
        likeness = self.templates.fine.likeness(features)
        mask = (12 * (likeness / (likeness.max() + 1e-6) - 0.6)).sigmoid()
        rows, columns = self.templates.fine.masks.shape[1:]
        grid = box.grid(2 * rows, 2 * columns, *mask.shape)
        return F.grid_sample(mask[None, None], grid, padding_mode="border", align_corners=False)[
            0, 0
        ]


def _middle(features: Tensor, window: Box, box: Box) -> Tensor:
    """`box` in the patches of the window around it."""
    rows, columns = features.shape[:2]
    return torch.tensor([columns / 2, rows / 2, box.side * columns / window.width, 0])


def in_pixels(box: Tensor, features: Tensor, picture: Image.Image, aspect: float) -> Box:
    """A box that was found in the features of the whole picture."""
    across, down = picture.width / features.shape[1], picture.height / features.shape[0]
    x, y, side, _ = box.tolist()
    return Box.of_side(x * across, y * down, side * math.sqrt(across * down), aspect)
