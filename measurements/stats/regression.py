"""Eq. 3 of the subliminal paper: patched output on clean donor and recipient outputs."""

import numpy as np

from measurements.stats.correlation import correlate
from measurements.stats.estimate import Array


def contrast(logits: Array) -> Array:
    """Each concept's logit minus the mean of the others', on the last axis."""
    others = (logits.sum(-1, keepdims=True) - logits) / (logits.shape[-1] - 1)
    return np.asarray(logits - others)


def fit(outcome: Array, donor: Array, recipient: Array, counts: Array) -> tuple[Array, Array]:
    """Least-squares donor and recipient coefficients, each [resample, concept, depth].

    `donor` and `recipient` are [direction, pair, concept], and `outcome` adds a depth axis.
    `counts` is [resample, pair], so a pair's directions are drawn together. Only each pair's sums
    of products are needed, and one product with `counts` gives those of every resample.
    """
    # Centring first keeps the sums below from cancelling.
    d, r, y = (v - v.mean((0, 1)) for v in (donor[..., None], recipient[..., None], outcome))
    weights = counts / (len(donor) * counts.sum(1, keepdims=True))

    def mean(product: Array) -> Array:
        return np.tensordot(weights, product.sum(0), 1)

    mean_d, mean_r, mean_y = mean(d), mean(r), mean(y)
    dd, rr = mean(d * d) - mean_d**2, mean(r * r) - mean_r**2
    dr = mean(d * r) - mean_d * mean_r
    dy, ry = mean(d * y) - mean_d * mean_y, mean(r * y) - mean_r * mean_y
    determinant = dd * rr - dr**2
    determinant[determinant <= 1e-12 * dd * rr] = np.nan
    return (rr * dy - dr * ry) / determinant, (dd * ry - dr * dy) / determinant


def condition_numbers(donor: Array, recipient: Array) -> Array:
    """Of each concept's standardised design. Inputs are [row, concept]."""
    r = np.abs(correlate(donor.T, recipient.T))
    varies = (donor.std(0) > 0) & (recipient.std(0) > 0) & (r < 1)
    return np.where(varies, np.sqrt((1 + r) / np.where(varies, 1 - r, 1)), np.inf)
