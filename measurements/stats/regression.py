"""Eq. 3 of the subliminal paper: patched output on clean donor and recipient outputs."""

import numpy as np

from paperclaims.measurements.stats.correlation import correlate
from paperclaims.measurements.stats.estimate import Array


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
    terms = [d, r, d * d, r * r, d * r, y, d * y, r * y]
    sums = np.concatenate([term.sum(0).reshape(len(term[0]), -1) for term in terms], axis=1)
    means = counts @ sums / (len(donor) * counts.sum(1, keepdims=True))
    edges = np.cumsum([term[0, 0].size for term in terms[:-1]])
    d, r, dd, rr, dr, y, dy, ry = (
        part.reshape(len(counts), donor.shape[-1], -1) for part in np.split(means, edges, axis=1)
    )
    dd, rr, dr, dy, ry = dd - d * d, rr - r * r, dr - d * r, dy - d * y, ry - r * y
    determinant = dd * rr - dr**2
    determinant[determinant <= 1e-12 * dd * rr] = np.nan
    return (rr * dy - dr * ry) / determinant, (dd * ry - dr * dy) / determinant


def condition_numbers(donor: Array, recipient: Array) -> Array:
    """Of each concept's standardised design. Inputs are [row, concept]."""
    r = np.abs(correlate(donor.T, recipient.T))
    varies = (donor.std(0) > 0) & (recipient.std(0) > 0) & (r < 1)
    return np.where(varies, np.sqrt((1 + r) / np.where(varies, 1 - r, 1)), np.inf)
