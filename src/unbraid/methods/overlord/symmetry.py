"""Content codes that know about mirroring: their first half changes sign, and the rest stays."""

import torch
from torch import Tensor

from unbraid.codes import Codes
from unbraid.nn.generators import StyledByRest
from unbraid.nn.rows import flipped


def mirrored(content: Tensor, chosen: Tensor | None) -> Tensor:
    """The content of the mirror image, in the `chosen` rows."""
    if chosen is None:
        return content
    odd = torch.arange(content.shape[1], device=content.device) < content.shape[1] // 2
    return torch.where(chosen[:, None] & odd, -content, content)


class Symmetric(StyledByRest):
    """Draws only what faces one way, and mirrors it for the other: half as much to learn."""

    def forward(self, codes: Codes) -> Tensor:
        other_way = codes.content[:, 0] < 0
        images = super().forward(codes.replace(content=mirrored(codes.content, other_way)))
        return flipped(images, other_way)
