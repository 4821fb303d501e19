"""One photo from other sides."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from unbraid.apps.arguments import one_image
from unbraid.codes import Codes
from unbraid.console import say
from unbraid.data.inputs import ImagesLike
from unbraid.errors import UnbraidError
from unbraid.files import AnyPath
from unbraid.model import Model, as_model
from unbraid.model.translation import Encoded
from unbraid.outputs import is_folder, make_folder, output_file, output_folder
from unbraid.pictures.files import PICTURE_SUFFIXES, animates, save_animation, save_picture
from unbraid.pictures.sheets import contact_sheet
from unbraid.sizes import SizeLike

_MOST_VIEWS, _COMPARED_SIDE = 256, 16


def views(
    model: Model | AnyPath,
    image: ImagesLike,
    count: int = 12,
    *,
    canonical: bool = False,
    out: AnyPath | None = None,
    force: bool = False,
    size: SizeLike | None = None,
    detail: bool = True,
    find: bool = True,
    subject: int = 1,
) -> Tensor:
    """`count` distinct views of `image` in the order of a turntable, or its one canonical view.

    `out` is a folder, a .gif or .webp animation, or a .png or .jpg sheet.
    """
    model = as_model(model).finding(find, subject).drawing(size, detail)
    photo = model.translator.read(one_image(model, image, "IMAGE"))
    contents = canonical_content(model) if canonical else view_contents(model, count)
    nearest = int(torch.cdist(photo.codes.content, contents).argmin())
    images = in_poses(model, photo, contents.roll(-nearest, 0))
    if out is not None:
        _write(images, out, [model, image], force)
    return images


def in_poses(model: Model, photo: Encoded, contents: Tensor) -> Tensor:
    """One photo, drawn with each of these content codes."""
    return model.translator.translate(
        Encoded(photo.codes.replace(content=contents).broadcast()), photo
    )


def canonical_content(model: Model) -> Tensor:
    kept = model.code_bank.samples.content
    if model.translator.networks.settings.allows_zero_content():
        return torch.zeros_like(kept[:1])
    say("This model's prior rules out a content code of zero, so this is its most typical view.")
    return kept[torch.cdist(kept[:1024], kept).sum(1).argmin()][None]


def view_contents(model: Model, count: int) -> Tensor:
    """`count` content codes, in the order of a turntable."""
    if (turn := model.code_bank.turn) is None:
        return distinct_contents(model, count)
    _kept_contents(model, count)
    places = torch.arange(count) * len(turn) / count
    if count <= len(turn):
        return turn[places.long()]
    return turn[places.long()].lerp(turn.roll(-1, 0)[places.long()], places.frac()[:, None])


def _kept_contents(model: Model, count: int) -> Tensor:
    """Refuses a `count` of views that they cannot give."""
    kept = model.code_bank.samples.content[:1024].unique(dim=0)
    if not 1 <= count <= min(len(kept), _MOST_VIEWS):
        raise UnbraidError(
            f"--count must be from 1 to {min(len(kept), _MOST_VIEWS)} for this model."
        )
    return kept


def distinct_contents(model: Model, count: int) -> Tensor:
    """The centres of `count` clusters of the kept codes, along a short round trip.

    Codes are compared by what they draw, in the model's average object: that ignores whatever the
    generator ignores, and gives every photo the same views.
    """
    from sklearn.cluster import KMeans

    kept = _kept_contents(model, count)
    average = model.code_bank.samples.map(lambda code: code.mean(0, keepdim=True))
    points = _looks(model, average, kept)
    clusters = KMeans(count, n_init=4, random_state=0).fit(points.numpy())
    # A real member, since the mean of a front and a back view is neither.
    central = torch.cdist(torch.from_numpy(clusters.cluster_centers_), points)
    chosen: list[int] = []
    for distances in central:
        chosen.append(int(distances.index_fill(0, torch.tensor(chosen).long(), torch.inf).argmin()))
    order = round_trip(torch.cdist(points[chosen], points[chosen]).numpy())
    return kept[chosen][torch.from_numpy(order)]


def _looks(model: Model, average: Codes, contents: Tensor) -> Tensor:
    drawn = (model.decode(average.replace(content=part)) for part in contents.split(64))
    return torch.cat([F.adaptive_avg_pool2d(part, _COMPARED_SIDE).flatten(1) for part in drawn])


def round_trip(distances: NDArray[np.floating]) -> NDArray[np.int64]:
    """A short closed path through all points: nearest neighbours first, then 2-opt."""
    path = [0]
    while len(path) < len(distances):
        path.append(
            min(set(range(len(distances))) - set(path), key=distances[path[-1]].__getitem__)
        )
    order = np.array(path)
    while True:
        after = np.roll(order, -1)
        legs = distances[order, after]
        swapped = distances[np.ix_(order, order)] + distances[np.ix_(after, after)]
        gains = np.triu(legs[:, None] + legs - swapped, 1)
        first, last = np.unravel_index(gains.argmax(), gains.shape)
        if gains[first, last] <= 1e-5 * distances.max():
            return order
        order[first + 1 : last + 1] = order[first + 1 : last + 1][::-1]


def _write(images: Tensor, out: AnyPath, inputs: list[object], force: bool) -> None:
    if is_folder(out, PICTURE_SUFFIXES):
        names = [f"view-{number + 1:03d}.png" for number in range(len(images))]
        folder = output_folder(out, names, inputs, force)
        make_folder(folder)
        for name, image in zip(names, images, strict=True):
            save_picture(image, folder / name)
        return
    path = output_file(out, PICTURE_SUFFIXES, inputs, force)
    if len(images) == 1:
        save_picture(images[0], path)
    elif animates(path):
        save_animation(images, path)
    else:
        save_picture(contact_sheet(images, min(len(images), 12)), path)
