"""The percentile bootstrap that papers use, which is shown as `as_published` and decides nothing.

A resample is a row of counts, so the means of all resamples are one matrix product.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from paperclaims.measurements.stats.estimate import TAIL, Array, Interval

RESAMPLES = 100_000
CROSSED_RESAMPLES = 20_000
# The counts grow with the units, and beyond this many the bootstrap agrees with the t interval.
MOST_UNITS = 200
# Resamples worked on at once, which keeps the arrays in cache.
BATCH = 2000


@lru_cache(maxsize=8)
def resample_counts(units: int, resamples: int, seed: int = 0) -> Array:
    """[resample, unit]: how often each unit is drawn."""
    draws = np.random.default_rng(seed).integers(0, units, (resamples, units))
    draws += units * np.arange(resamples)[:, None]
    counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
    counts.flags.writeable = False
    return counts


def second_factor_counts(levels: int) -> Array:
    """Draws of a crossed factor: the same for every sample, so that changes stay paired."""
    return resample_counts(levels, CROSSED_RESAMPLES, seed=1)


def in_batches(statistic: Callable[[Array], Array], counts: Array) -> Array:
    return np.concatenate([statistic(counts[i : i + BATCH]) for i in range(0, len(counts), BATCH)])


def resampled_means(values: Array, drawn: Array | None, resamples: int) -> Array:
    """`drawn[b]` holds the values under draw b of a crossed factor."""
    counts = resample_counts(len(values), resamples if drawn is None else len(drawn))
    sums = (
        np.tensordot(counts, values, 1)
        if drawn is None
        else np.einsum("bu,bu...->b...", counts, drawn)
    )
    return np.asarray(sums / len(values))


def percentile(value: float, draws: Array) -> Interval:
    finite = np.sort(draws[np.isfinite(draws)])  # several times quicker than `quantile`
    if len(finite) < 0.95 * len(draws):
        return Interval(value, np.nan, np.nan)
    low, high = np.interp([TAIL, 1 - TAIL], np.linspace(0, 1, len(finite)), finite)
    return Interval(value, float(low), float(high))
