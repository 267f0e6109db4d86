"""Statistics of samples other than their mean."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from paperclaims.measurements.stats import design, intervals
from paperclaims.measurements.stats import published as bootstrap
from paperclaims.measurements.stats.estimate import UNLIMITED, Array, Estimate, Interval, Limits
from paperclaims.measurements.stats.intervals import Codes, Solution
from paperclaims.measurements.stats.ranks import ranks, weighted_spearman
from paperclaims.measurements.stats.sample import Sample, combine, estimate, paired, quietly

# A statistic known only as a function is computed on at most this many subsets of each kind,
# so that its cost stays in step with the units.
SUBSETS = 256


def _jackknife(
    sample: Sample, value: float, units: Array, levels: dict[str, Array], limits: Limits
) -> Solution:
    """From the statistic without each unit, and without each level of the crossed factors."""
    strata = sample.strata if len(units) == len(sample.names) else None
    parts = [intervals.units_part(sample.over, intervals.pseudovalues(units), strata)]
    parts += [intervals.crossed_part(name, without) for name, without in levels.items()]
    return intervals.solution(value, parts, limits)


def _solve_means(function: Callable[[Array], Array], limits: Limits, sample: Sample) -> Solution:
    value = float(function(sample.values.sum(0, keepdims=True) / len(sample.names))[0])
    if len(sample.names) < 3:
        return intervals.no_interval(value)
    levels = {name: function(f.without.mean(1)) for name, f in sample.factors.items()}
    return _jackknife(
        sample, value, function(design.means_without_each(sample.values)), levels, limits
    )


def of_mean(
    function: Callable[[Array], Array], sample: Sample, *, limits: Limits = UNLIMITED
) -> Estimate:
    """A smooth function of the mean value or curve. It takes [row, ...] and gives [row]."""
    (sample,) = paired([sample])
    if np.shape(quietly(function)(sample.values)) != (len(sample.names),):
        raise ValueError("the function must give one number for each row: reduce with axis=-1")
    return estimate(
        partial(_solve_means, function, limits),
        [sample],
        "jackknife t interval",
        lambda: function(sample.resampled_means(bootstrap.CROSSED_RESAMPLES)),
    )


def _solve_function(function: Callable[..., float], limits: Limits, *samples: Sample) -> Solution:
    first, n = samples[0], len(samples[0].names)
    value = float(function(*(s.values for s in samples)))
    if n < 3:
        return intervals.no_interval(value)
    # Many units are left out in groups. A fixed shuffle keeps any order in the rows out of them.
    groups = np.arange(n) if n <= SUBSETS else np.random.default_rng(0).permutation(n) % SUBSETS
    units = [function(*(s.values[groups != g] for s in samples)) for g in range(min(n, SUBSETS))]
    levels = {
        name: np.array(list(map(function, *(s.factors[name].without for s in samples))))
        for name in first.factors
    }
    return _jackknife(first, value, np.array(units), levels, limits)


def _halves(n: int) -> list[Codes]:
    if n < SUBSETS and comb(n, n // 2) <= SUBSETS:
        return [np.array(half) for half in combinations(range(n), n - n // 2)]
    rng = np.random.default_rng(0)
    return [np.sort(rng.permutation(n)[n // 2 :]) for _ in range(SUBSETS)]


def statistic(
    function: Callable[..., float], *samples: Sample, limits: Limits = UNLIMITED
) -> Estimate:
    """Any number computed from the units' values, such as `np.median`."""
    each = paired(samples)
    if shape := np.shape(quietly(function)(*(s.values for s in each))):
        raise ValueError(f"the statistic must give one number, not an array of shape {shape}")

    def solve(*samples: Sample) -> Solution:
        found, n = _solve_function(function, limits, *samples), len(samples[0].names)
        value = found.with_tail(0.5).value
        if not found.parts:
            return found
        # The jackknife misjudges a statistic that moves in steps, as a median does. Halves do not.
        halves = np.array([function(*(s.values[half] for s in samples)) for half in _halves(n)])
        error = np.sqrt(np.mean((halves - value) ** 2) * (n - n // 2) / (n // 2))
        units = intervals.at_least(
            found.parts[0], lambda tail: intervals.t_quantile(n - 1, tail) * error
        )
        return intervals.solution(value, [units, *found.parts[1:]], limits)

    return estimate(solve, each, "t interval, by the wider of the jackknife and half-samples")


def _pearson(moments: Array) -> Array:
    x, y, xx, yy, xy = np.moveaxis(moments, -1, 0)
    return np.asarray((xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y)))


def _moments(x: Array, y: Array) -> Array:
    x, y = (v - v.mean(-1, keepdims=True) for v in (x, y))
    return np.stack([x, y, x * x, y * y, x * y], -1)


def correlation(x: Sample, y: Sample, *, ranked: bool = False) -> Estimate:
    """Pearson's r across the units, or Spearman's rho if `ranked`."""
    each = paired([x, y])
    for sample in each:
        sample.must_be("values")

    def rho(a: Array, b: Array) -> float:
        return float(_pearson(_moments(ranks(a), ranks(b)).mean(0)))

    def solve(x: Sample, y: Sample) -> Solution:
        n = len(x.names)
        if n < 4 or min(np.ptp(x.values), np.ptp(y.values)) == 0:
            return intervals.no_interval(np.nan)
        value = (
            rho(x.values, y.values)
            if ranked
            else float(_pearson(_moments(x.values, y.values).mean(0)))
        )
        # Perfect ranks can be luck, so they count as half a swap short of it.
        most, value = 1 - (6 / (n**3 - n) if ranked else 1e-12), float(np.clip(value, -1, 1))

        def fisher(r: ArrayLike) -> Array:
            return np.asarray(np.arctanh(np.clip(r, -most, most)))

        if ranked:
            # By the scale's slope here: without one unit, ranks may be perfect and z far out.
            slope = 1 / (1 - min(abs(value), most) ** 2)
            found = _solve_function(lambda a, b: slope * rho(a, b), UNLIMITED, x, y)
        else:
            found = _solve_means(lambda m: fisher(_pearson(m)), UNLIMITED, combine(_moments, x, y))
        # Never narrower than Fisher's interval, or for ranks Bonett and Wright's.
        error = np.sqrt((1 + ranked * value**2 / 2) / (n - 3))
        units, *crossed = map(intervals.symmetric, found.parts)
        parts = [intervals.at_least(units, lambda tail: -special.ndtri(tail) * error), *crossed]

        def with_tail(tail: float) -> Interval:
            low, high = np.tanh(intervals.ends(fisher(value), parts, UNLIMITED, tail)).tolist()
            return Interval(value, min(low, value), max(high, value))

        return Solution(with_tail, parts)

    def resample() -> Array:
        n = len(x.names)
        weights = bootstrap.resample_counts(n, bootstrap.RESAMPLES) / n
        a, b = (sample.values for sample in each)
        return weighted_spearman(a, b, weights) if ranked else _pearson(weights @ _moments(a, b))

    return estimate(solve, each, "jackknife t interval on Fisher's scale", resample)


def _solve_ratio(top: Sample, bottom: Sample) -> Solution:
    from scipy.optimize import brentq

    value, n = float(top.values.sum() / bottom.values.sum()), len(top.names)
    if n < 3 or not np.isfinite(value):
        return intervals.no_interval(value)
    if bottom.values.sum() < 0:
        top, bottom = -top, -bottom
    floor = 0 if min(top.limits[0], bottom.limits[0]) >= 0 else -np.inf
    scale = bottom.values.mean()

    def gap(guess: float) -> Sample:
        return top - guess * bottom if guess else top

    def end(side: int, tail: float) -> float:
        def excess(distance: float) -> float:
            """Positive once that ratio is ruled out."""
            interval = gap(value + side * distance).solve().with_tail(tail)
            return interval.low if side < 0 else -interval.high

        if (step := -excess(0) / scale) <= 1e-13 * abs(value):
            return value
        far = next((d for d in step * 2.0 ** np.arange(40) if excess(d) > 0), None)
        return value + side * (
            np.inf if far is None else float(brentq(excess, 0, far, xtol=step * 1e-6))
        )

    def with_tail(tail: float) -> Interval:
        if not bottom.solve().with_tail(tail).low > 0:
            return Interval(value, floor, np.inf)
        return Interval(value, max(end(-1, tail), floor), end(1, tail))

    return Solution(with_tail, gap(value).parts())


def ratio(top: Sample, bottom: Sample) -> Estimate:
    """The ratio of two means. Its interval holds each r for which `top - r * bottom` may be 0."""
    each = paired([top, bottom])
    for sample in each:
        sample.must_be("values")
    return estimate(_solve_ratio, each, "Fieller's interval for a ratio of means")


def _positions(positions: ArrayLike | None, points: int) -> Array:
    x = design.as_numbers(np.arange(points) if positions is None else positions, "positions")
    if x.shape != (points,) or not np.isfinite(x).all() or len(set(x)) < 2:
        raise ValueError(
            f"give a position for each of the {points} points, two or more that differ, not {x}"
        )
    return x


def trend(samples: Sequence[Sample], positions: ArrayLike | None = None) -> Sample:
    """Each unit's least-squares slope along an ordered series: by default, for each step."""
    curves, x = Sample.curves(list(samples)), _positions(positions, len(samples))
    x = x - x.mean()
    return curves.map(lambda y: y @ x / (x @ x))


def crossing(curves: Sample, positions: ArrayLike, *, interpolate: bool = False) -> Estimate:
    """The first position at which the mean curve reaches 0, for a curve that ends above 0.

    The interval runs from the last of the opening points that are surely below 0 to the first of
    the closing points that are surely above it.
    """
    (curves,) = paired([curves])
    curves.must_be("curves")
    x = _positions(positions, curves.values.shape[1])
    if curves.values.ndim > 2 or (np.diff(x) <= 0).any():
        raise ValueError("a crossing needs one curve for each unit, and positions that rise")

    def first(y: Array) -> Array:
        after = np.argmax(y >= 0, -1)
        before = np.maximum(after - 1, 0)
        low, high = (np.take_along_axis(y, i[..., None], -1)[..., 0] for i in (before, after))
        back = np.where(after > 0, (x[after] - x[before]) * high / (high - low), 0) * interpolate
        crosses = (y[..., -1] > 0) & np.isfinite(y).all(-1)
        return np.asarray(np.where(crosses, x[after] - back, np.nan))

    def solve(sample: Sample) -> Solution:
        mean = sample.values.sum(0) / len(sample.names)
        value = float(first(mean))
        if len(sample.names) < 3 or np.isnan(value):
            return intervals.no_interval(value)
        parts = sample.parts()

        def with_tail(tail: float) -> Interval:
            low, high = intervals.ends(mean, parts, sample.limits, tail)
            if low[-1] <= 0:  # it may never cross
                return Interval(value, np.nan, np.nan)
            opening, closing = np.cumprod(high < 0).sum(), np.cumprod(low[::-1] > 0).sum()
            return Interval(value, float(x[max(opening - 1, 0)]), float(x[-closing]))

        return Solution(with_tail, parts)

    found = estimate(
        solve,
        [curves],
        "from the t interval at each point of the curve",
        lambda: first(curves.resampled_means(bootstrap.CROSSED_RESAMPLES)),
    )
    own = quietly(first)(curves.values).tolist()
    return replace(found, points=dict(zip(curves.names, own, strict=True)))
