"""Whether a head follows its content image: python benchmarks/turns.py RUN... [--content DIR]

A picture's turn is the main component of what changes sign in DINOv2's features when it is
mirrored. The score is the correlation of the turn's *size* between content images and their
translations, so a generator that only mirrors one pose scores 0.
"""

import argparse

import numpy as np
import torch

import unbraid
from unbraid.nn.linalg import leading_components
from unbraid.pictures.resizing import resized
from unbraid.subject.features import PatchFeatures, at_grid

_IMAGES = 192


def turn_followed(model: unbraid.Model, folder: str | None = None) -> tuple[float, float]:
    """The correlation of the turns' sizes, and that of the turns themselves."""
    images, extract = model.dataset().heldout, PatchFeatures(torch.device("cpu"))
    content = images.images(np.random.default_rng(0).permutation(len(images))[:_IMAGES])
    style = content.roll(1, 0)
    if folder is not None:
        content = resized(model.read(folder)[: len(style)], images.size)

    def odd(pictures: torch.Tensor) -> torch.Tensor:
        plain, mirrored = (extract(at_grid(x, 8, 8)) for x in (pictures, pictures.flip(3)))
        return (plain - mirrored).flatten(1)

    real, made = odd(content), odd(model.translate(content, style[: len(content)], detail=False))
    axis = leading_components(real, 1)
    turns = torch.cat([real @ axis, made @ axis], dim=1).T
    return float(turns.abs().corrcoef()[0, 1]), float(turns.corrcoef()[0, 1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--content", help="Pictures of another kind, such as cartoons.")
    options = parser.parse_args()
    for run in options.runs:
        size, signed = turn_followed(unbraid.load(run, "cpu"), options.content)
        print(f"{run}: size of the turn {size:.2f}, with its side {signed:.2f}")
