"""From the factors of any design to one interval.

Each factor gives the distance from the estimate to each end, as if it were the only one. The
distances add in squares, so a factor with three levels keeps its wide t quantile beside one with a
thousand. benchmarks/false_support.py measures the error rates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from paperclaims.measurements.stats.estimate import TAIL, Array, Interval, Limits, Share
from paperclaims.measurements.stats.exact import exact_bounds

Codes = NDArray[np.intp]
# The long side of a skewed sample widens by this multiple of Johnson's correction, and the short
# side narrows by the smaller one. Both were chosen on normal, skewed and heavy-tailed simulations.
WIDEN, NARROW = 1.1, 0.3
# Fewer levels than this cannot show their skew.
ENOUGH_FOR_SKEW = 10


@dataclass(frozen=True)
class Part:
    """One factor's part in an interval. For curves, each array has a value for each point."""

    factor: str
    levels: int
    variance: Array
    reach: Callable[[float], Array]  # from a tail to [2, ...]: the distances below and above
    # The variance that the units' part holds as well, and its degrees of freedom.
    overlap: tuple[Array, int] = (np.zeros(()), 1)


class Solution(NamedTuple):
    with_tail: Callable[[float], Interval]
    parts: Sequence[Part]


def t_quantile(df: int, tail: float) -> float:
    return float(-special.stdtrit(df, tail))


def residuals(values: Array, strata: Codes | None = None) -> tuple[Array, int]:
    """Along the first axis, scaled to the population's spread, with their degrees of freedom."""
    n = len(values)
    overall = (values - values.mean(0)) * np.sqrt(n / (n - 1))
    if strata is None:
        return overall, n - 1
    sizes = np.bincount(strata)
    sums = np.zeros((len(sizes), *values.shape[1:]))
    np.add.at(sums, strata, values)
    size = sizes[strata].reshape(n, *[1] * (values.ndim - 1))
    within = (values - sums[strata] / size) * np.sqrt(size / np.maximum(size - 1, 1))
    # A unit alone in its stratum is measured from the mean of all, which errs on the wide side.
    return np.where(size > 1, within, overall), min(n - int((sizes > 1).sum()), n - 1)


def pseudovalues(without: Array) -> Array:
    """From a statistic without each level in turn, values that vary as the levels do."""
    return np.asarray((len(without) - 1) * (without.mean(0) - without))


def _t_part(factor: str, errors: Array, df: int, skews: Array) -> Part:
    """`skews` is [2, ...]: the skew towards the lower end, and towards the upper one."""
    n, t = len(errors), t_quantile(df, TAIL)
    johnson = skews * (2 * t * t + 1) / (6 * t * np.sqrt(n))
    stretch = (1 + WIDEN * np.maximum(johnson, 0)) / (1 - NARROW * np.minimum(johnson, 0))
    variance = (errors**2).sum(0) / n**2
    return Part(factor, n, variance, lambda tail: t_quantile(df, tail) * stretch * variance**0.5)


def _skews(errors: Array) -> Array:
    n, squares = len(errors), errors**2
    cube = squares.mean(0) ** 1.5
    skew = (squares * errors).mean(0) / np.where(cube > 0, cube, 1)
    return np.asarray(np.stack([-skew, skew]) * np.sqrt(n * (n - 1)) / max(n - 2, 1))


def units_part(factor: str, values: Array, strata: Codes | None = None) -> Part:
    """A t interval, corrected for skew. Few units are assumed to hide some skew on each side."""
    errors, df = residuals(values, strata)
    hidden = max(1 - len(values) / ENOUGH_FOR_SKEW, 0)
    return _t_part(factor, errors, df, _skews(errors) + hidden)


def crossed_part(factor: str, without: Array) -> Part:
    """From the estimate without each level, [level, ...]."""
    errors, df = residuals(pseudovalues(without))
    return _t_part(factor, errors, df, _skews(errors) * (len(errors) >= ENOUGH_FOR_SKEW))


def interaction(without: Array, strata: Codes | None) -> tuple[Array, int]:
    """The variance of a mean that is owed to single cells, from values [level, unit, ...]."""
    levels, n = without.shape[:2]
    errors, df = residuals((without - without.mean(0)).swapaxes(0, 1), strata)
    squares = np.einsum("ul...,ul...->...", errors, errors)
    return squares * (levels - 1) / (levels * n * n), df * (levels - 1)


def made_exact(part: Part, values: Array, limits: Limits) -> Part:
    return replace(
        part,
        reach=lambda tail: np.abs(np.array(exact_bounds(values, limits, tail)) - values.mean()),
    )


def symmetric(part: Part) -> Part:
    """The plain t interval, for a scale that has taken the skew out already."""
    error = np.stack([part.variance**0.5] * 2)
    return replace(part, reach=lambda tail: t_quantile(part.levels - 1, tail) * error)


def at_least(part: Part, reach: Callable[[float], float]) -> Part:
    return replace(part, reach=lambda tail: np.maximum(part.reach(tail), reach(tail)))


def _overlaps(parts: Sequence[Part]) -> list[Array]:
    return [np.minimum(p.overlap[0], np.minimum(p.variance, parts[0].variance)) for p in parts]


def ends(value: Array, parts: Sequence[Part], limits: Limits, tail: float = TAIL) -> Array:
    """[2, ...]: the lower and upper ends. The units' part comes first."""
    squares = np.array([part.reach(tail) ** 2 for part in parts])
    twice = sum(
        t_quantile(part.overlap[1], tail) ** 2 * overlap
        for part, overlap in zip(parts, _overlaps(parts), strict=True)
    )
    below, above = np.sqrt(np.maximum(squares.sum(0) - twice, squares.max(0)))
    return np.array([value - below, value + above]).clip(limits[0], limits[1])


def solution(value: float, parts: Sequence[Part], limits: Limits) -> Solution:
    def with_tail(tail: float) -> Interval:
        return Interval(value, *ends(np.array(value), parts, limits, tail).tolist())

    return Solution(with_tail, parts)


def no_interval(value: float) -> Solution:
    return Solution(lambda _: Interval(value, np.nan, np.nan), [])


def shares(parts: Sequence[Part]) -> dict[str, Share]:
    own = [part.variance - overlap for part, overlap in zip(parts, _overlaps(parts), strict=True)]
    widths = [part.reach(TAIL).mean(0) ** 2 for part in parts]
    variance, width = (np.array([np.sum(x) for x in each]) for each in (own, widths))
    return {
        part.factor: Share(
            part.levels, float(v / (variance.sum() or 1)), float(w / (width.sum() or 1))
        )
        for part, v, w in zip(parts, variance, width, strict=True)
    }
