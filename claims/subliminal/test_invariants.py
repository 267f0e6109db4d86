"""Properties that this paper's estimators must have, whatever the data."""

import numpy as np
import platformdirs
import pytest
from hypothesis import configuration, given, settings
from hypothesis import strategies as st

from paperclaims.claims.subliminal.readout import area
from paperclaims.claims.subliminal.regression import Regression, contrast, donor_auc
from paperclaims.claims.subliminal.sequence import between_widths, standardised_within

pytestmark = pytest.mark.invariant
configuration.set_hypothesis_home_dir(platformdirs.user_cache_path("paperclaims") / "hypothesis")
quick = settings(max_examples=20, derandomize=True, database=None, deadline=None)
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)
sizes = st.floats(-50, 50)


def with_widths(rng):
    widths = np.repeat([1, 2, 3], rng.integers(3, 30, 3))
    return *(rng.normal(size=(4, len(widths))) + widths * rng.normal() for _ in "xy"), widths


@quick
@given(rngs, sizes, sizes, sizes)
def test_regression_recovers_planted_coefficients(rng, alpha, beta, gamma):
    d, r = rng.normal(size=(2, 2, 10, 3))
    planted = Regression("abc", d, r, (alpha + beta * d + gamma * r)[..., None])
    assert np.allclose(planted.fit(np.ones((1, 10))), [beta, gamma])


@quick
@given(rngs, sizes)
def test_regression_equals_least_squares_and_draws_both_directions_of_a_pair(rng, offset):
    pairs, depths, counts = 12, np.array([0.3, 0.8]), rng.integers(1, 4, 12)
    clean, *patched = rng.normal(size=(3, 2 * pairs, 1)) + offset
    chosen = np.repeat(np.arange(pairs), counts)
    donors, recipients = np.r_[chosen, chosen + pairs], np.r_[chosen + pairs, chosen]
    design = np.column_stack([np.ones(len(donors)), clean[donors], clean[recipients]])
    expected = [np.linalg.lstsq(design, y[donors, 0])[0][1:] for y in patched]
    regression = Regression.of("a", clean, np.concatenate(patched), raw=True)
    assert np.allclose(regression.fit(counts[None])[0, 0], expected)
    betas = regression.coefficients[0].values
    assert np.allclose(regression.auc(depths).values, donor_auc(betas, depths))


@quick
@given(rngs, sizes)
def test_contrast_ignores_a_shift_of_all_logits(rng, size):
    logits = rng.normal(size=(7, 5))
    shifted = contrast(logits + size * rng.normal(size=(7, 1)))
    assert np.allclose(shifted, contrast(logits))
    assert np.allclose(shifted[:, 0], logits[:, 0] - logits[:, 1:].mean(1))


@quick
@given(rngs, sizes, st.integers(2, 12))
def test_auc_is_linear_and_bounded(rng, scale, points):
    depths, (a, b) = np.sort(rng.uniform(0.01, 0.99, points)), rng.normal(size=(2, points))
    for auc in (lambda y: donor_auc(y, depths), area):
        assert np.isclose(auc(scale * a + b), scale * auc(a) + auc(b))
        assert min(a.min(), 0) <= auc(a) <= max(a.max(), 0)
    assert np.isclose(donor_auc(a, depths), np.trapezoid([0, *a], [0, *depths]) / depths[-1])


@quick
@given(rngs)
def test_covariance_split_adds_up_on_any_resample(rng):
    x, y, widths = with_widths(rng)
    counts = rng.integers(1, 4, len(widths))
    (between,) = between_widths(x, y, widths, counts[None])
    widths = np.repeat(widths, counts)
    for a, b, found in zip(np.repeat(x, counts, 1), np.repeat(y, counts, 1), between, strict=True):
        groups = [widths == width for width in (1, 2, 3)]
        within = sum(g.mean() * np.cov(a[g], b[g], bias=True)[0, 1] for g in groups)
        assert np.isclose(found + within / (a.std() * b.std()), np.corrcoef(a, b)[0, 1])


@quick
@given(rngs, sizes)
def test_standardising_removes_any_shift_and_scale_of_a_width(rng, size):
    x, _, widths = with_widths(rng)
    moved = x * rng.uniform(0.1, 10, 4)[widths] + size * rng.normal(size=4)[widths]
    assert np.allclose(*(standardised_within(v, widths) for v in (x, moved)))
