"""Batches of images at another size."""

from torch import Tensor
from torch.nn import functional as F

from unbraid.sizes import Size, sides


def resized(images: Tensor, size: Size) -> Tensor:
    """Images in [0, 1] at another size, without aliasing."""
    shape = sides(size)[::-1]
    if images.shape[2:] == shape:
        return images
    shrinks = images.shape[2] > shape[0] or images.shape[3] > shape[1]
    return F.interpolate(images, shape, mode="bicubic", antialias=shrinks).clamp(0, 1)
