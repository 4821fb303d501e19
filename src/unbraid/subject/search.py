"""Sliding templates over a picture's features. Lengths here are in patches."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.boxes import cell_centres
from unbraid.subject.templates import Views

_SMALLEST, _LARGEST, _SCALE_STEP = 2.4, 1.3, 1.25
_WIDE = 6.0
_SPILL_COST, _SOFTNESS = 0.4, 0.05
_TILT_COST = 0.04  # Of the score, for each radian: a subject is upright unless it clearly is not.


class Matches:
    """How well each template fits any box: a row of x, y, side and tilt in radians."""

    def __init__(
        self,
        features: Tensor,
        views: Views,
        aspect: float,
        seen: Tensor | None = None,
        ring: int = 0,
    ) -> None:
        """`seen` says which patches are of the picture, and not of what lies around it.

        In a `ring` of that many places around a box, more of the subject counts against it: else
        a part would pass for a small whole.
        """
        self.rows, self.columns = features.shape[:2]
        self.aspect, self.priors = aspect, views.shares.log()[:, None]
        seen = torch.ones(features.shape[:2]) if seen is None else seen
        inner = views.masks.shape[1:]
        views = Views(F.pad(views.parts, (0, 0, *[ring] * 4)), F.pad(views.masks, [ring] * 4))
        masks = views.masks.flatten(1).T[..., None, None]
        cosines = torch.einsum("hwd,vpd->pvhw", features, views.parts.flatten(1, 2)).relu()
        # Cubed, a small true match beats a large vague one. The subject must keep to its mask.
        spill = _SPILL_COST * (1 - masks) ** 2 * views.likeness(features) ** 3
        areas = masks.sum(0)
        fits = (masks * cosines**3 - spill) / areas
        visible = (masks.mean(1, keepdim=True) / areas.mean()).expand(-1, 1, *seen.shape)
        self.maps = torch.cat([fits, visible], dim=1) * seen
        rows, columns = views.masks.shape[1:]
        across, down = cell_centres(rows, columns)
        across, down = across * columns / inner[1], down * rows / inner[0]
        self.across = across.reshape(-1, 1) * math.sqrt(aspect)
        self.down = down.reshape(-1, 1) / math.sqrt(aspect)

    def scores(self, boxes: Tensor, mode: str = "bilinear") -> Tensor:
        x, y, side, tilt = boxes.T
        cos, sin = side * tilt.cos(), side * tilt.sin()
        x, y = x + cos * self.across - sin * self.down, y + sin * self.across + cos * self.down
        grid = torch.stack([x / self.columns, y / self.rows], dim=2)[:, :, None] * 2 - 1
        sums = F.grid_sample(self.maps, grid, mode, align_corners=False).sum(0)[..., 0]
        # Views that fit alike share the say, or the one that is framed most oddly would have it.
        fit = _SOFTNESS * (sums[:-1] / _SOFTNESS + self.priors).logsumexp(0)
        # A subject that the picture's edge cuts is forgiven half of what is missing.
        return (fit.relu() / sums[-1].clamp(min=0.3).sqrt()) ** (1 / 3)

    def peaks(self, count: int, large: "Matches | None" = None) -> list[tuple[float, Tensor]]:
        """The best boxes of different subjects, anywhere and of any size, with their scores.

        A large box may fit the templates of `large` instead.
        """
        boxes = _all_boxes(self.rows, self.columns, self.aspect)
        scores, found = self.scores(boxes), list[tuple[float, Tensor]]()
        if large is not None:
            wide = boxes[:, 2] > _WIDE
            scores[wide] = torch.maximum(scores[wide], large.scores(boxes[wide]))
        while len(found) < count and scores.isfinite().any():
            best = boxes[scores.argmax()]
            found.append((float(scores.max()), best))
            apart = (boxes[:, :2] - best[:2]).abs() * torch.tensor([1, self.aspect])
            reach = boxes[:, 2].clamp(min=best[2]) * math.sqrt(self.aspect) / 2
            scores[apart.amax(1) < reach] = -torch.inf
        return found

    def climb(self, box: Tensor, upright: float | None = None) -> tuple[float, Tensor]:
        """The best box near `box`. It may tilt if `upright` gives the tilt that costs nothing."""
        turns = [0.0] if upright is None else [0.0, -1.0, 1.0]
        moves = torch.cartesian_prod(*[torch.tensor([0.0, -1.0, 1.0])] * 3, torch.tensor(turns))
        for step in (0.16, 0.16, 0.08, 0.08, 0.04, 0.02, 0.01):
            boxes = box + step * moves * torch.stack(
                [box[2] / 2, box[2] / 2, box[2], torch.tensor(1.5)]
            )
            scores = self.scores(boxes, "bicubic")  # Bilinear draws boxes to the patches' grid.
            best = (scores * (1 - _TILT_COST * (boxes[:, 3] - (upright or 0)).abs())).argmax()
            box = boxes[best]
        return float(scores[best]), box


@lru_cache(maxsize=16)
def _all_boxes(rows: int, columns: int, aspect: float) -> Tensor:
    stretch, side, boxes = math.sqrt(aspect), _SMALLEST, list[Tensor]()
    while not boxes or side < _LARGEST * min(rows * stretch, columns / stretch):
        x, y = (
            torch.linspace(
                extent / 3, length - extent / 3, math.ceil(length / max(0.5, extent / 8))
            )
            for length, extent in ((columns, side * stretch), (rows, side / stretch))
        )
        boxes.append(torch.cartesian_prod(x, y, torch.tensor([side]), torch.zeros(1)))
        side *= _SCALE_STEP
    return torch.cat(boxes)
