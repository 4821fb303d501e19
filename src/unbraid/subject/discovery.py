"""Learning the subject from uncropped photos alone: the thing that each of them shows once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.boxes import Box, cell_centres, cut_out
from unbraid.nn.dinov2 import PATCH
from unbraid.subject.features import PatchFeatures, grid_of, whole_features
from unbraid.subject.finder import Finder, in_pixels
from unbraid.subject.foreground import Foreground
from unbraid.subject.search import Matches
from unbraid.subject.templates import Templates, Views, learn_templates, position_axes, without

PHOTOS = 64
_PATCHES, _LEAST_GAIN, _HIGH_GAIN, _TRUSTED = 300, 0.07, 0.1, 0.8
_ASKED, _COMPARED, _PARTS_EACH = 24, 10, 10
_PLACES, _ROUNDS, _WIDE = 36, 3, 2.0
_EDGE, _DEVIATIONS, _MARGIN, _ROOM = 0.3, 5.0, 1.3, 1.12
_AS_RIGID = 0.95
_MEASURED, _AROUND, _AGREED = 32, 1.6, 0.65


def first_boxes(
    extract: PatchFeatures, pictures: Sequence[Image.Image], aspect: float
) -> list[Box] | None:
    """Roughly where each picture shows their common subject, if they have one."""
    position = position_axes(extract)
    features = [whole_features(extract, picture, _PATCHES) for picture in pictures]
    features = [F.normalize(without(position, own), dim=-1) for own in features]
    if (parts := _common_parts(features)) is None:
        return None
    places = _places(features, parts, aspect)
    return [in_pixels(*each, aspect) for each in zip(places, features, pictures, strict=True)]


def _needed_share(
    extract: PatchFeatures, pictures: Sequence[Image.Image], boxes: Sequence[Box]
) -> float:
    """How much of the boxes the subject needs. Around a subject that is only a few
    patches wide, its features spread, and its box comes out too large."""
    rows, columns = grid_of(196, boxes[0].width / boxes[0].height)
    windows = [
        cut_out(picture, box.grown(_AROUND), columns * PATCH, rows * PATCH)
        for picture, box in zip(pictures, boxes, strict=True)
    ]
    features = F.normalize(without(position_axes(extract), extract(torch.cat(windows))), dim=-1)
    mean = features.mean(0)
    agreement = (mean - torch.cat([mean[0], mean[:, 0], mean[:, -1]]).mean(0)).norm(dim=-1)
    # Agreement takes in ears and hair, and the single masks the ends that only some views show.
    agreed = _reach(agreement[None] / agreement.max(), _AGREED)
    shown = _reach(Foreground.fit(features)(features), 0.8).quantile(0.6)
    # Where those reach further, shapes differ, and the rarer ones need as much room again.
    return min(max(float(torch.maximum(agreed, 2 * shown - agreed)) * _AROUND, 0.7), 1.0)


def _reach(maps: Tensor, least: float) -> Tensor:
    """How far from its middle each map is above `least`, where its edge is at 1."""
    maps = F.interpolate(maps[:, None], (64, 64), mode="bilinear")[:, 0]
    x, y = cell_centres(64, 64)
    return (2 * torch.maximum(x.abs(), y.abs()) * (maps > least)).amax((1, 2))


def refined_templates(
    extract: PatchFeatures, pictures: Sequence[Image.Image], boxes: Sequence[Box]
) -> Templates:
    """Of the boxes, once a closer look has moved each to fit the others."""
    needed = _needed_share(extract, pictures[:_MEASURED], boxes[:_MEASURED])
    boxes = [box.grown(needed) for box in boxes]
    rows, columns = grid_of(100, boxes[0].width / boxes[0].height)

    def templates(found: Iterable[tuple[Image.Image, Box]], views: int) -> Templates:
        crops = torch.cat([cut_out(*each, columns * PATCH, rows * PATCH) for each in found])
        learned = learn_templates(extract, crops, views)
        return replace(learned, aspect=boxes[0].width / boxes[0].height, discovered=True)

    # One view at first, so that all views come to share one frame.
    rough = list(zip(pictures, boxes, strict=True))
    finder = Finder(extract, templates(rough, 1))
    closer = [(picture, finder.look_closer(picture, box, 1.4)) for picture, box in rough]
    closer.sort(key=lambda found: -found[1].score)
    best = closer[: math.ceil(_TRUSTED * len(closer))]
    return templates([(picture, subject.box) for picture, subject in best], 4)


def _common_parts(features: Sequence[Tensor]) -> Tensor | None:
    """Patches of the subject. One that is often only a few patches wide stands out just in the
    photos where it is large, and it takes many photos to be sure of that."""

    def recurring(asked: int, compared: int) -> tuple[Tensor, Tensor]:
        found = [_recurring_parts(n, features, compared) for n in range(len(features))[:asked]]
        return torch.cat([gains for gains, _ in found]), torch.cat([parts for _, parts in found])

    gains, parts = recurring(_ASKED, _COMPARED)
    if gains.median() >= _LEAST_GAIN:
        return parts
    if len(features) < _ASKED:
        return None
    gains, parts = recurring(len(features), 2 * _COMPARED)
    return parts[gains > 0.6 * gains.quantile(0.95)] if gains.quantile(0.9) > _HIGH_GAIN else None


def _recurring_parts(
    number: int, features: Sequence[Tensor], compared: int
) -> tuple[Tensor, Tensor]:
    """A photo's patches that are far more like other photos' than like its own. An eye recurs
    only in other photos, a wall in its own too, and a stray object in neither."""
    from scipy import ndimage

    own = features[number].flatten(0, 1)
    others = [*features[number + 1 :], *features[:number]][:compared]
    elsewhere = torch.stack([(own @ other.flatten(0, 1).T).amax(1) for other in others])
    gain = elsewhere.quantile(0.4, dim=0) - (own @ own.T).quantile(0.85, dim=1)
    gain = ndimage.median_filter(gain.view(features[number].shape[:2]), 3)  # No thin edges.
    gains, places = torch.from_numpy(gain).flatten().topk(_PARTS_EACH)
    return gains, own[places]


def _places(features: Sequence[Tensor], parts: Tensor, aspect: float) -> list[Tensor]:
    """Around whole objects, unless a part of them is more rigid, as a head on a body is."""
    kind, nearest = F.normalize(parts.mean(0), dim=0), max(len(parts) // 16, 1)
    objects = [_stretched(own @ kind, 0.4) for own in features]
    cores = [_stretched((own @ parts.T).topk(nearest).values.mean(-1), 0.55) for own in features]
    shown = [own * mask[..., None] for own, mask in zip(features, objects, strict=True)]
    whole = [_around(mask, aspect) for mask in objects]
    rigid = _congealed(
        [own * mask[..., None].sqrt() for own, mask in zip(features, cores, strict=True)],
        [_around(mask, aspect) for mask in cores],
        aspect,
    )
    if _rigidity(shown, rigid, aspect) < _AS_RIGID * _rigidity(shown, whole, aspect):
        return whole
    return [
        box * torch.tensor([1, 1, _ROOM, 1]) for box in _holding_agreement(shown, rigid, aspect)
    ]


def _congealed(features: Sequence[Tensor], boxes: list[Tensor], aspect: float) -> list[Tensor]:
    """The boxes, moved in turns to fit their own mean."""
    for _ in range(_ROUNDS):
        mean = _within(features, boxes, aspect, 1.0).mean(0)
        agreement = mean.norm(dim=-1)
        view = Views(
            F.normalize(mean, dim=-1)[None], (1.2 * agreement / agreement.max()).clamp(max=1)[None]
        )
        fits = (Matches(own, view, aspect) for own in features)
        boxes = _holding_agreement(
            features, [fit.climb(fit.peaks(1)[0][1])[1] for fit in fits], aspect
        )
    return boxes


def _holding_agreement(
    features: Sequence[Tensor], boxes: list[Tensor], aspect: float
) -> list[Tensor]:
    """The boxes, all moved and grown alike, to hold whatever the photos agree on around them."""
    agreement = _within(features, boxes, aspect, _WIDE).mean(0).norm(dim=-1)
    x, y, side, _ = (
        _around((agreement / agreement.max()) ** 3, aspect) * _WIDE / math.sqrt(agreement.numel())
    )
    x, y = x - _WIDE * math.sqrt(aspect) / 2, y - _WIDE / math.sqrt(aspect) / 2
    return [box + box[2] * torch.tensor([x, y, side - 1, 0]) for box in boxes]


def _rigidity(features: Sequence[Tensor], boxes: list[Tensor], aspect: float) -> float:
    """The share of the variance of the subject's features that their place in the box explains."""
    within = _within(features, boxes, aspect, 1.0)
    weights, unit = within.norm(dim=-1, keepdim=True) ** 2, F.normalize(within, dim=-1)
    at_place = (weights * unit).sum(0) / (weights.sum(0) + 1e-6)
    overall = (weights * unit).sum((0, 1, 2)) / weights.sum()
    return float(
        1 - (weights * (unit - at_place) ** 2).sum() / (weights * (unit - overall) ** 2).sum()
    )


def _stretched(likeness: Tensor, least: float) -> Tensor:
    """A soft mask, which begins at the share `least` of the way from the backdrop to the best."""
    low, high = likeness.quantile(0.2), likeness.max()
    return (((likeness - low) / (high - low + 1e-6) - least) / 0.3).clamp(0, 1)


def _around(mask: Tensor, aspect: float) -> Tensor:
    """The box around the mask's largest blob."""
    from scipy import ndimage

    blobs, count = ndimage.label(mask >= _EDGE * mask.max())
    blob = torch.from_numpy(
        blobs == ndimage.sum_labels(mask, blobs, range(1, count + 1)).argmax() + 1
    )
    places, weights = blob.nonzero().flip(1) + 0.5, F.normalize(mask[blob] + 1e-9, p=1, dim=0)
    centre = weights @ places
    deviations = (weights @ (places - centre) ** 2 + 1 / 12).sqrt()
    # By its deviations alone, a hollow blob would get far too much room.
    width, height = torch.minimum(
        _DEVIATIONS * deviations, _MARGIN * (places.amax(0) - places.amin(0) + 1)
    )
    return torch.tensor([*centre, max(width / math.sqrt(aspect), height * math.sqrt(aspect)), 0])


def _within(
    features: Sequence[Tensor], boxes: Sequence[Tensor], aspect: float, margin: float
) -> Tensor:
    """Each photo's features over its box times `margin`, on one grid."""
    rows, columns = grid_of(round(_PLACES * margin**2), aspect)
    parts = []
    for own, (x, y, side, _) in zip(features, map(Tensor.tolist, boxes), strict=True):
        grid = Box.of_side(x, y, side * margin, aspect).grid(rows, columns, *own.shape[:2])
        parts.append(F.grid_sample(own.permute(2, 0, 1)[None], grid, align_corners=False))
    return torch.cat(parts).permute(0, 2, 3, 1)
