"""20,000 crossed resamples, against the definition written directly in NumPy."""

import numpy as np

from benchmarks.common import agree, ratio, timed
from paperclaims.claims.subliminal.regression import Regression, donor_auc
from paperclaims.measurements.stats.estimate import Array
from paperclaims.measurements.stats.published import CROSSED_RESAMPLES, resample_counts

PAIRS, ANIMALS, DEPTHS = 128, 18, np.array([0.25, 0.5, 0.75, 0.9, 0.97])


def directly(clean: Array, patched: Array) -> Array:
    """Gather each resample's rows, then solve its normal equations."""
    animals = np.random.default_rng(0).integers(0, ANIMALS, (CROSSED_RESAMPLES, ANIMALS))
    pairs = np.random.default_rng(1).integers(0, PAIRS, (CROSSED_RESAMPLES, PAIRS))
    design = np.stack([np.ones_like(clean), clean, np.roll(clean, PAIRS, 0)], -1).swapaxes(0, 1)
    outcome, means = np.ascontiguousarray(patched.T), []
    for a, p in zip(np.split(animals, 200), np.split(pairs, 200), strict=True):
        drawn = a[:, :, None], np.hstack([p, p + PAIRS])[:, None]
        x, y = design[drawn], outcome[drawn]
        means.append(donor_auc(np.linalg.solve(x.mT @ x, x.mT @ y)[..., 1, :], DEPTHS).mean(1))
    return np.concatenate(means)


def compare() -> None:
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(2 * PAIRS, ANIMALS))
    patched = DEPTHS[:, None, None] * clean + rng.normal(size=(len(DEPTHS), *clean.shape))

    def ours() -> Array:
        resample_counts.cache_clear()  # so that drawing the resamples is timed on both sides
        auc = Regression.of(list(map(str, range(ANIMALS))), clean, patched, raw=True).auc(DEPTHS)
        return auc.resampled_means(CROSSED_RESAMPLES)

    ours()
    (slow, expected), (fast, found) = timed(directly, clean, patched), timed(ours)
    agree("the direct bootstrap", expected, found, 1e-9)
    ratio("20,000 crossed resamples", "the direct vectorised definition", slow, fast)
