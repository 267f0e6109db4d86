"""95% intervals over units, such as animals or secret words.

A resample is a row of counts, so the means of all resamples are one matrix product.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from paperclaims.measurements.stats.estimate import Array, Estimate, Interval

RESAMPLES = 100_000
CROSSED_RESAMPLES = 20_000
LEAVE_ONE_OUT_RESAMPLES = 10_000
# Below this many units the percentile bootstrap is too narrow, so the t interval may widen it.
ENOUGH_UNITS = 15

# From weights [resample, unit], whose rows sum to 1, to a value a resample. The flag says whether
# the rows are bootstrap draws, which a crossed design pairs with draws of its second factor.
Statistic = Callable[[Array, bool], Array]


@lru_cache(maxsize=16)
def resample_counts(units: int, resamples: int, seed: int = 0) -> Array:
    """[resample, unit]: how often each unit is drawn. With seed 0 these are the paper's draws."""
    draws = np.random.default_rng(seed).integers(0, units, (resamples, units))
    draws += units * np.arange(resamples)[:, None]
    counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
    counts.flags.writeable = False
    return counts


def second_factor_counts(levels: int) -> Array:
    """Draws of number pairs or seeds: the same for every model, so that changes stay paired."""
    return resample_counts(levels, CROSSED_RESAMPLES, seed=1)


@lru_cache(maxsize=64)
def _weights_without(unit: int, units: int) -> Array:
    counts = resample_counts(units - 1, LEAVE_ONE_OUT_RESAMPLES)
    return np.insert(counts / (units - 1), unit, 0, axis=1)


def _percentile(value: float, draws: Array) -> Interval:
    finite = np.sort(draws[np.isfinite(draws)])  # several times quicker than `quantile`
    if len(finite) < 0.95 * len(draws):
        return Interval(value, np.nan, np.nan)
    low, high = np.interp([0.025, 0.975], np.linspace(0, 1, len(finite)), finite)
    return Interval(value, float(low), float(high))


def _jackknife_t(statistic: Statistic, kept: Array) -> Interval:
    """Over the units that `kept` marks with 1. For a mean, this is the ordinary t interval."""
    n = int(kept.sum())
    value = float(statistic(kept[None] / n, False)[0])
    without = statistic((kept - np.eye(len(kept)))[kept > 0] / (n - 1), False)
    margin = float(special.stdtrit(n - 1, 0.975) * np.sqrt((n - 1) * without.var()))
    return Interval(value, value - margin, value + margin)


def decide(statistic: Statistic, kept: Array, weights: Array) -> tuple[Interval, Interval]:
    """The interval that decides, and the t interval."""
    t = _jackknife_t(statistic, kept)
    interval = _percentile(t.value, statistic(weights, True))
    if kept.sum() < ENOUGH_UNITS and np.isfinite(interval).all():
        interval = Interval(t.value, min(interval.low, t.low), max(interval.high, t.high))
    return interval, t


def estimate(
    statistic: Statistic, names: Sequence[str], over: str, resamples: int = RESAMPLES
) -> Estimate:
    """`over` says what is resampled, for the reader."""
    n, everyone = len(names), np.ones(len(names))
    if n < 3:
        value = float(statistic(everyone[None] / n, False)[0]) if n else np.nan
        return Estimate(Interval(value, np.nan, np.nan), n, f"no interval from {n} units")
    interval, t = decide(statistic, everyone, resample_counts(n, resamples) / n)
    rivals = {"with the t interval": t} if n >= ENOUGH_UNITS else {}
    for unit, name in enumerate(names):
        kept = everyone - np.eye(n)[unit]
        rivals[f"without {name}"] = decide(statistic, kept, _weights_without(unit, n))[0]
    method = f"percentile bootstrap, {resamples:,} resamples of {over}"
    if n < ENOUGH_UNITS:
        method = f"the wider of the t interval and the {method}"
    return Estimate(interval, n, method, rivals=rivals)


@dataclass(frozen=True)
class Sample:
    """One value, or one curve, for each unit. Subtracting two samples pairs them by unit.

    In a crossed design, `replicates[b]` holds the values under draw b of the second factor.
    `trials` counts the yes-or-no outcomes behind a sample of rates. If they all fell one way there
    is no spread to resample, and `bounds` holds the exact binomial ones.
    """

    names: Sequence[str]
    values: Array
    over: str = "units"
    replicates: Array | None = None
    trials: int | None = None
    bounds: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.asarray(self.values, dtype=float))
        if len(self.names) != len(self.values):
            raise ValueError(f"{len(self.names)} names for {len(self.values)} values")
        if self.trials and set(self.values.flat) in ({0}, {1}):
            hits = self.trials * int(self.values.flat[0])
            object.__setattr__(self, "bounds", exact_rate(hits, self.trials, "").interval[1:])

    @classmethod
    def curves(cls, points: Sequence["Sample"]) -> "Sample":
        """Samples of the same units and design, joined into a curve for each unit."""
        values, crossed = np.stack([p.values for p in points], -1), [p.replicates for p in points]
        replicates = None if crossed[0] is None else np.stack(crossed, -1)  # type: ignore[arg-type]
        return cls(points[0].names, values, points[0].over, replicates)

    def __sub__(self, other: "Sample") -> "Sample":
        if list(self.names) != list(other.names):
            raise ValueError(f"cannot pair the units {self.names} with {other.names}")
        crossed = [s for s in (self, other) if s.replicates is not None]
        ours, theirs = (s.values if s.replicates is None else s.replicates for s in (self, other))
        return Sample(
            self.names,
            self.values - other.values,
            (crossed or [self])[0].over,
            ours - theirs if crossed else None,
            bounds=self._bounds_minus(other),
        )

    def _bounds_minus(self, other: "Sample") -> tuple[float, float] | None:
        """Each rate's distance to its bound, added in squares, as in Newcombe's interval."""
        if not (self.bounds and other.bounds):
            return None
        a, b = self.values.flat[0], other.values.flat[0]
        below, above = np.hypot(np.subtract(self.bounds, a), np.subtract(other.bounds[::-1], b))
        return float(a - b - below), float(a - b + above)

    def map(self, linear: Callable[[Array], Array]) -> "Sample":
        """Reduce each unit's curve, on the last axis, by a linear function."""
        replicates = None if self.replicates is None else linear(self.replicates)
        return Sample(self.names, linear(self.values), self.over, replicates)

    @property
    def points(self) -> dict[str, float]:
        return dict(zip(self.names, self.values.tolist(), strict=True))

    @property
    def resamples(self) -> int:
        return RESAMPLES if self.replicates is None else len(self.replicates)

    def means(self, weights: Array, drawn: bool) -> Array:
        if drawn and self.replicates is not None:
            return np.asarray(np.einsum("bu,bu...->b...", weights, self.replicates[: len(weights)]))
        return weights @ self.values

    @cached_property
    def mean(self) -> Estimate:
        n = len(self.names)
        if self.bounds:
            method = "exact binomial bounds, since all trials behind each rate fell one way"
            return Estimate(Interval(float(self.values[0]), *self.bounds), n, method, self.points)
        return replace(
            estimate(self.means, self.names, self.over, self.resamples), points=self.points
        )

    def of_mean(self, function: Callable[[Array], Array]) -> Estimate:
        """Of a function from mean curves [resample, point] to values [resample]."""
        resamples = min(self.resamples, CROSSED_RESAMPLES)
        return estimate(lambda *draw: function(self.means(*draw)), self.names, self.over, resamples)

    def band(self) -> Array:
        """[3, ...]: the mean and its percentile interval at each point, for a figure."""
        n = len(self.names)
        draws = self.means(resample_counts(n, LEAVE_ONE_OUT_RESAMPLES)[: self.resamples] / n, True)
        return np.stack([self.values.mean(0), *np.quantile(draws, [0.025, 0.975], axis=0)])


def over_seeds(names: Sequence[str], values: Array, over: str, trials: int | None) -> Sample:
    """From [seed, unit]. One lucky seed moves every unit at once, so seeds are resampled too."""
    if (seeds := len(values)) == 1:
        return Sample(names, values[0], over, None, trials)
    replicates = np.tensordot(second_factor_counts(seeds), values, 1) / seeds
    return Sample(names, values.mean(0), f"{over} and base seeds", replicates, trials)


def exact_rate(hits: int, trials: int, over: str) -> Estimate:
    """With Clopper and Pearson's interval."""
    low = special.betaincinv(hits, trials - hits + 1, 0.025) if hits else 0
    high = special.betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1
    interval = Interval(hits / trials if trials else np.nan, float(low), float(high))
    return Estimate(interval, trials, f"exact binomial interval for {hits} of {trials} {over}")


def mean_with_t_interval(values: Array, over: str) -> Estimate:
    """For many independent units, where a bootstrap adds cost and nothing else."""
    n, mean = len(values), float(values.mean())
    margin = float(special.stdtrit(n - 1, 0.975) * values.std(ddof=1) / np.sqrt(n))
    return Estimate(Interval(mean, mean - margin, mean + margin), n, f"t interval over {n} {over}")
