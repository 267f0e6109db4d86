"""Rank statistics."""

import numpy as np

from paperclaims.measurements.stats.estimate import Array
from paperclaims.measurements.stats.published import RESAMPLES


def ranks(values: Array) -> Array:
    """With ties at their mean rank. SciPy's is slow to import, and to call on few values."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(np.isnan(values), np.nan, (np.cumsum(counts) - (counts - 1) / 2)[places])


def weighted_spearman(x: Array, y: Array, weights: Array) -> Array:
    """Spearman's rho of each resample [resample, unit], with ties at their mean rank."""
    # A unit's centred rank is half the weight below it minus half the weight above.
    a, b = (weights @ np.sign(v - v[:, None]) for v in (x, y))
    scale = np.sqrt((weights * a * a).sum(1) * (weights * b * b).sum(1))
    return np.asarray((weights * a * b).sum(1) / np.where(scale > 0, scale, np.nan))


def permutation_p(x: Array, y: Array) -> float:
    """Two-sided, for Spearman's rho."""
    from scipy import stats

    a, b = (stats.rankdata(v) - (len(v) + 1) / 2 for v in (x, y))
    result = stats.permutation_test(
        (a,),
        lambda shuffled, axis: np.abs(shuffled @ b),
        permutation_type="pairings",
        vectorized=True,
        n_resamples=RESAMPLES,
        alternative="greater",
        rng=np.random.default_rng(0),
    )
    return float(result.pvalue)
