"""DisMo's Figure 7, by re-identification: python benchmarks/market.py RUN...

Of each of 100 unseen people there is one photo to translate, and another, from another camera, in
the gallery. The matcher compares colour histograms of six stripes, and is not trained. Stance
is the correlation, at each place of the legs, of how far the pixels differ from the row's ends.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

import unbraid
from unbraid.data.grouping import members
from unbraid.methods.kinship.descriptors import histogram

_PEOPLE, _DRAWS = 100, 5


def clothes(images: Tensor) -> Tensor:
    stripes = images[:, :, 16:112, 16:48].chunk(6, dim=2)
    return torch.cat([histogram(one, torch.ones_like(one[:, :1])) for one in stripes], dim=1)


def legs(images: Tensor) -> Tensor:
    lower = F.avg_pool2d(images[:, :, 72:], 4)
    maps = (lower - lower[..., [0, -1]].mean(3, keepdim=True)).norm(dim=1).flatten(1)
    maps = F.normalize(maps - maps.mean(1, keepdim=True))
    return F.normalize(maps - maps.mean(0))  # Less the usual stance, which costs nothing.


def scores(model: unbraid.Model, random: np.random.Generator) -> dict[str, list[float]]:
    images = model.dataset().heldout
    cameras, pairs = np.array([Path(name).name.split("_")[1][:2] for name in images.names]), []
    for rows in map(random.permutation, members(images.labels).values()):
        pairs += [(rows[0], other) for other in rows[cameras[rows] != cameras[rows[0]]][:1]]
    style, gallery = map(images.images, random.permutation(pairs)[:_PEOPLE].T)
    content, places = style.roll(1, 0), torch.arange(len(style))
    made = {"translation": model.translate(content, style), "style": style, "content": content}
    found = {}
    for name, pictures in made.items():
        first = (clothes(pictures) @ clothes(gallery).T).argmax(1)
        stances = [float((legs(pictures) * legs(x)).sum(1).mean()) for x in (content, style)]
        found[name] = [float((first == x).float().mean()) for x in (places, places.roll(1))]
        found[name] += stances
    return found


if __name__ == "__main__":
    print("Ranked first: the style's person, the content's. Stance like: the content, the style.")
    for run in sys.argv[1:]:
        model = unbraid.load(run, "cpu")
        draws = [scores(model, np.random.default_rng(seed)) for seed in range(_DRAWS)]
        for name in draws[0]:
            print(run, name, np.mean([draw[name] for draw in draws], axis=0).round(3))
