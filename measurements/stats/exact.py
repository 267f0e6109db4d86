"""Bounds on a mean that assume only the range of the values.

This is the bound of Gaffke (2005): add one unit at the end of the range, weight all units by a flat
Dirichlet draw, and take a quantile of the weighted mean. On yes-or-no values it is Clopper and
Pearson's bound. On paired ones it excludes 0 just when McNemar's exact test does. It rises with
every value, so one more hit never weakens it.
"""

import numpy as np

from paperclaims.measurements.stats.estimate import Array, Limits

# More distinct values than this are rounded down to as many steps, which can only widen the bound.
STEPS = 256


def _chance_below(mean: float, values: Array, counts: Array) -> float:
    """That of the weighted mean, by Gil-Pelaez's inversion on a grid in log t."""
    gaps = values - mean
    gaps = gaps / np.sqrt(counts @ gaps**2)
    step = 1 / (6 + 2 * abs(float(counts @ gaps)))  # a far mean makes the integrand oscillate
    angles = np.exp(np.arange(-20, 16, step))[:, None] * gaps
    size, phase = np.exp(-0.5 * np.log1p(angles**2) @ counts), np.arctan(angles) @ counts
    return float(0.5 - step / np.pi * size @ np.sin(phase))


def _lower(values: Array, least: float, tail: float) -> float:
    from scipy.optimize import brentq

    values, span = np.append(values, least), values.max() - least
    if span <= 0:
        return least
    if len(np.unique(values)) > STEPS:
        values = least + np.floor((values - least) / span * STEPS) / STEPS * span
    distinct, times = np.unique(values, return_counts=True)
    counts = times.astype(float)
    # The weighted mean is log-concave, which puts its quantile inside this bracket.
    centre, spread = values.mean(), values.std() / np.sqrt(len(values) + 1)
    start, end = max(centre - (1 - np.log(tail)) * spread, least), centre + spread
    return float(
        brentq(lambda m: _chance_below(m, distinct, counts) - tail, start, end, xtol=1e-10)
    )


def exact_bounds(values: Array, limits: Limits, tail: float) -> Limits:
    return _lower(values, limits[0], tail), -_lower(-values, -limits[1], tail)
