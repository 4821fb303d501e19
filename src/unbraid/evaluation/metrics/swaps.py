"""What swapping codes between images shows, with no ground truth at all."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.evaluation.metrics.sampling import (
    batches,
    decode,
    encode,
    finite,
    has_classes,
    l1,
)
from unbraid.evaluation.metrics.score import Array, Findings, bootstrap, share
from unbraid.model.translation import Encoded, Translator

if TYPE_CHECKING:  # The verdict that ends training uses this file, and must not wait for imports.
    from unbraid.evaluation.metrics.evaluation_set import EvaluationSet

# A code is ignored if swapping it moves the picture by less than this share of the difference
# between the two images; and collapsed if it also varies by less than this share of its size.
_IGNORED = 0.03
_COLLAPSED = 0.01


@dataclass(frozen=True)
class Swaps:
    """Every array has one entry a pair of images."""

    reconstruction: Array
    difference: Array
    """L1 between the two real images."""
    change: dict[str, Array]
    """L1 by which the picture moves when that code alone is taken from the other image."""
    kept_content: Array
    kept_rest: Array
    """1 if the translation, encoded again, is nearer the image that gave it those codes."""
    variation: dict[str, float]
    """The distance between two images' codes, as a share of their length."""
    one_class: bool

    def control(self, name: str) -> float:
        return float(_portion(self.change[name].sum(), np.sum(list(self.change.values()))))

    def faults(self) -> list[str]:
        """Collapsed and ignored codes, in plain words."""
        if not self.difference.any():
            return ["The images are all the same, so the codes cannot be judged."]
        found = []
        for name, change in self.change.items():
            if change.mean() >= _IGNORED * self.difference.mean():
                continue
            if name == "label" and self.one_class:
                found.append("The images are of one class, so the label code cannot be judged.")
            elif self.variation[name] < _COLLAPSED:
                found.append(f"The {name} code has collapsed: it is the same for every image.")
            else:
                found.append(f"The {name} code is ignored: swapping it hardly changes the picture.")
        return found


def swap(model: Translator, images: ImageSet, first: Array, second: Array) -> Swaps:
    """Give each `first` image the codes of its `second`, one code at a time."""
    columns: dict[str, list[Array]] = {}
    for part in batches(len(first), images.size):
        own, other = images.images(first[part]), images.images(second[part])
        codes, others = encode(model, own), encode(model, other)
        rebuilt = decode(model, codes)
        found = {"reconstruction": l1(rebuilt, own), "difference": l1(own, other)}
        for name, code in others.present().items():
            result = finite(model.blend(Encoded(codes, own), Encoded(others, other), {name: 1.0}))
            found[f"change {name}"] = l1(result, rebuilt)
            found[f"distance {name}"] = (code - getattr(codes, name)).norm(dim=1).numpy()
            found[f"length {name}"] = code.norm(dim=1).numpy()
            if name == "content":
                found |= kept_codes(encode(model, result), content=others, rest=codes)
        for key, values in found.items():
            columns.setdefault(key, []).append(values)
    whole = {key: np.concatenate(parts) for key, parts in columns.items()}
    names = codes.present()
    return Swaps(
        reconstruction=whole["reconstruction"],
        difference=whole["difference"],
        change={name: whole[f"change {name}"] for name in names},
        kept_content=whole["content"],
        kept_rest=whole["rest"],
        variation={
            name: float(_portion(whole[f"distance {name}"].mean(), whole[f"length {name}"].mean()))
            for name in names
        },
        one_class=images.labels is not None and not has_classes(images),
    )


def swap_scores(model: Translator, eval_set: "EvaluationSet") -> Findings:
    first, second = eval_set.pairs("swaps", eval_set.samples)
    swaps, units = (
        swap(model, eval_set.pool, first, second),
        (eval_set.units[first], eval_set.units[second]),
    )
    scores = {
        "swap_consistency": share((swaps.kept_content + swaps.kept_rest) / 2, *units).described(
            "Share of a translation's codes that, encoded again, are nearer those of the image "
            "that gave them than the other image's. Chance is 0.5.",
            "higher",
        ),
        "swap_consistency_content": share(swaps.kept_content, *units).described(
            "The content code alone.", "higher", beside="swap_consistency"
        ),
        "swap_consistency_rest": share(swaps.kept_rest, *units).described(
            "The style and label codes alone.", "higher", beside="swap_consistency"
        ),
    }
    total = np.sum(list(swaps.change.values()), axis=0)
    for name, change in swaps.change.items():
        scores[f"control_{name}"] = bootstrap([change, total], units, _portion, most=1).described(
            f"L1 change of the picture when the {name} code alone is swapped, as a share of the "
            "sum of that change over all codes."
        )
    return Findings(scores, notes=swaps.faults())


def kept_codes(again: Codes, content: Codes, rest: Codes) -> dict[str, Array]:
    return {
        "content": _nearer(again.content, content.content, rest.content),
        "rest": _nearer(again.appearance(), rest.appearance(), content.appearance()),
    }


def _nearer(code: Tensor, right: Tensor, wrong: Tensor) -> Array:
    """A tie counts a half, so that constant codes score chance."""
    return (((code - wrong).norm(dim=1) - (code - right).norm(dim=1)).sign() / 2 + 0.5).numpy()


def _portion(part: Array, whole: Array) -> Array:
    return part / np.maximum(whole, 1e-12)
