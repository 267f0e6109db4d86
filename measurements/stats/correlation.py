"""Correlations across numbers, and the ways to pool numbers of different widths."""

import numpy as np
from numpy.typing import NDArray

from paperclaims.measurements.stats.estimate import Array

Widths = NDArray[np.int64]


def standardise(x: Array) -> Array:
    """To mean 0 and variance 1 on the last axis. What is constant up to rounding becomes 0."""
    centred = x - x.mean(-1, keepdims=True)
    spread = np.sqrt((centred**2).mean(-1, keepdims=True))
    constant = spread <= 1e-6 * np.abs(x).max(-1, keepdims=True)
    return np.where(constant, 0.0, centred / np.where(constant, 1, spread))


def correlate(x: Array, y: Array) -> Array:
    """Pearson's r on the last axis, and 0 where either side is constant."""
    return np.asarray((standardise(x) * standardise(y)).mean(-1))


def matched_minus_others(x: Array, y: Array) -> Array:
    """For each row of `y`: r with its own row of `x`, minus the mean r with the other rows."""
    r = standardise(x) @ standardise(y).T / x.shape[-1]
    own = np.diagonal(r)
    return np.asarray(own - (r.sum(0) - own) / (len(r) - 1))


def standardise_within(x: Array, widths: Widths) -> Array:
    result = np.empty_like(x)
    for width in np.unique(widths):
        result[..., widths == width] = standardise(x[..., widths == width])
    return result


def split_correlation(x: Array, y: Array, widths: Widths) -> tuple[Array, Array]:
    """The within-width and between-width terms of Eq. 6, scaled so that they add up to r."""
    x, y = standardise(x), standardise(y)
    same = widths[:, None] == np.unique(widths)
    x_means, y_means = (v @ (same / same.sum(0)) @ same.T for v in (x, y))
    return ((x - x_means) * (y - y_means)).mean(-1), (x_means * y_means).mean(-1)
