"""A score with its 95% interval, and what a metric hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit
from torch import Tensor

Array = NDArray[Any]
Better = Literal["lower", "higher"] | None
_RESAMPLES = 400


@dataclass(frozen=True)
class Score:
    """Read it as `score.value` or as `score["value"]`."""

    value: float
    low: float | None
    high: float | None
    """The 95% interval. None when all samples come from one object, so that there is none."""
    n: int
    protocol: str = ""
    backbone: str | None = None
    better: Better = None
    beside: str | None = None
    """For a floor, an optimum or a part: the metric that it is read beside."""

    def __getitem__(self, key: str) -> Any:
        return {item.name: getattr(self, item.name) for item in fields(self)}[key]

    def described(
        self,
        protocol: str,
        better: Better = None,
        *,
        backbone: str | None = None,
        beside: str | None = None,
    ) -> "Score":
        return replace(self, protocol=protocol, better=better, backbone=backbone, beside=beside)


@dataclass(frozen=True)
class Gallery:
    """Examples for the report: one row of images a case."""

    title: str
    columns: tuple[str, ...]
    captions: list[str]
    images: Tensor
    """Cases x columns x 3 x H x W."""


@dataclass
class Findings:
    scores: dict[str, Score] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """What each metric that could not be measured would need."""
    galleries: list[Gallery] = field(default_factory=list)


class Unavailable(Exception):
    """The data does not allow a metric. The message completes "It needs ..."."""


def with_interval(
    value: float, error: float, units: int, n: int, least: float = 0, most: float = np.inf
) -> Score:
    """Student's interval from a standard error that rests on `units` independent things."""
    if units < 2 or not np.isfinite(error):
        return Score(float(value), None, None, n)
    reach = stdtrit(units - 1, 0.975) * error
    low, high = max(value - reach, least), min(value + reach, most)
    return Score(float(value), float(min(low, value)), float(max(high, value)), n)


def bootstrap(
    columns: Sequence[Array],
    units: Sequence[Array],
    statistic: Callable[..., Array] = lambda means: means,
    least: float = 0,
    most: float = np.inf,
) -> Score:
    """`statistic` of the columns' means, with an interval from resampling whole units.

    `units` holds, for each image that goes into a sample, the object that it shows. A pair counts
    as often as the product of its two objects' draws (Owen's pigeonhole bootstrap).
    """
    values = np.stack(columns, axis=1).astype(np.float64)
    names, members = np.unique(np.concatenate(units), return_inverse=True)
    count, members = len(names), members.reshape(len(units), -1)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    weights = np.ones((_RESAMPLES, len(values)))
    for place, member in enumerate(members):
        repeated = (members[:place] == member).any(axis=0)
        weights *= np.where(repeated, 1, draws[:, member])
    with np.errstate(divide="ignore", invalid="ignore"):
        resampled = statistic(*(weights @ values / weights.sum(axis=1, keepdims=True)).T)
    resampled = resampled[np.isfinite(resampled)]
    # With two objects, every resample that holds a pair is the sample itself.
    if count <= len({*members[:, 0]}) or len(resampled) < 2:
        error = np.nan
    else:
        error = resampled.std() * np.sqrt(count / (count - 1))
    value = float(statistic(*values.mean(axis=0)))
    return with_interval(value, error, count, len(values), least, most)


def mean(values: Array, *units: Array) -> Score:
    """The mean of values that cannot be negative."""
    return bootstrap([values], units)


def share(hits: Array, *units: Array) -> Score:
    """A proportion. Never narrower than Wilson's interval: all hits is not certainty."""
    score = bootstrap([hits], units, most=1)
    if score.low is None or score.high is None:
        return score
    value, spread = score.value, ndtri(0.975) ** 2 / score.n
    centre = (value + spread / 2) / (1 + spread)
    reach = np.sqrt(spread * value * (1 - value) + spread**2 / 4) / (1 + spread)
    low, high = min(score.low, centre - reach), max(score.high, centre + reach)
    return replace(score, low=float(max(low, 0)), high=float(min(high, 1)))
