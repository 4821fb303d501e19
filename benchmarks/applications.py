"""Search and views with a model of Cars3D or the demo chairs that held objects out.

python benchmarks/applications.py RUN
"""

import sys

import numpy as np
import torch
from measuring import processor
from torch import Tensor
from torch.nn import functional as F

import unbraid
from unbraid.apps.search import directions
from unbraid.apps.views import view_contents
from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.features import Features
from unbraid.nn.pretrained import DINOV2

TOP, DEGREES = 10, 15


def azimuths(images: ImageSet) -> Tensor:
    return torch.tensor([int(name.rpartition("az")[2][:3]) for name in images.names])


def turn(first: Tensor, second: Tensor) -> Tensor:
    return (second - first + 180) % 360 - 180


def precisions(points: Tensor, images: ImageSet) -> tuple[float, float, float]:
    """Every image is a query among the others; for the last figure, among other objects' only."""
    labels, angles = torch.tensor(images.labels), azimuths(images)
    distances = torch.cdist(points, points).fill_diagonal_(torch.inf)
    apart = distances.masked_fill(labels[:, None] == labels, torch.inf)
    near, others = (d.topk(TOP, largest=False).indices for d in (distances, apart))
    posed = [turn(angles[:, None], angles[found]).abs() <= DEGREES for found in (near, others)]
    return tuple(float(hits.float().mean()) for hits in (labels[near] == labels[:, None], *posed))


def main() -> None:
    model = unbraid.load(sys.argv[1], "cpu")
    dataset = model.dataset()
    held, codes = dataset.heldout, model.translator.encode_set(dataset.heldout)
    dinov2 = Features(DINOV2, model.framing.size).of(held, np.arange(len(held)))
    print(f"{processor()}\n\nPrecision at {TOP}, on {len(held):,} held-out images\n")
    print("| By | Same object | Azimuth | Azimuth, among other objects |\n" + "| --- " * 4 + "|")
    for name, points in {
        "`--by object`": directions(model, codes, "object"),
        "`--by content`": directions(model, codes, "content"),
        "Pixels": held.images(range(len(held))).flatten(1),
        "DINOv2": F.normalize(torch.from_numpy(dinov2)),
    }.items():
        print(f"| {name} | {' | '.join(f'{p:.3f}' for p in precisions(points, held))} |")

    nearest = torch.cdist(view_contents(model, 12), codes.content).argmin(1)
    print(f"\nAzimuths of the held-out images nearest 12 views: {azimuths(held)[nearest].tolist()}")


if __name__ == "__main__":
    main()
