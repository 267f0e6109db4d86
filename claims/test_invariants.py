"""Properties that the estimators must have, whatever the data."""

import numpy as np
import platformdirs
import pytest
from hypothesis import configuration, given, settings
from hypothesis import strategies as st

from paperclaims.claims.subliminal.patching import Patching
from paperclaims.measurements.stats import correlation, curves, regression
from paperclaims.measurements.stats.published import (
    CROSSED_RESAMPLES,
    resample_counts,
    second_factor_counts,
)
from paperclaims.measurements.stats.ranks import weighted_spearman
from paperclaims.stats import Sample, correlations

pytestmark = pytest.mark.invariant
configuration.set_hypothesis_home_dir(platformdirs.user_cache_path("paperclaims") / "hypothesis")
quick = settings(max_examples=20, derandomize=True, database=None, deadline=None)
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)
sizes = st.floats(-50, 50)


def least_squares(y, donor, recipient):
    design = np.column_stack([np.ones(y.size), donor.ravel(), recipient.ravel()])
    return np.linalg.lstsq(design, y.ravel())[0][1:]


def with_widths(rng):
    widths = np.repeat([1, 2, 3], rng.integers(3, 30, 3))
    return *(rng.normal(size=(4, len(widths))) + widths * rng.normal() for _ in "xy"), widths


@quick
@given(rngs, sizes, sizes, sizes)
def test_regression_recovers_planted_coefficients(rng, alpha, beta, gamma):
    d, r = rng.normal(size=(2, 2, 10, 3))
    found = regression.fit((alpha + beta * d + gamma * r)[..., None], d, r, np.ones((1, 10)))
    assert np.allclose(found[0], beta)
    assert np.allclose(found[1], gamma)


@quick
@given(rngs, sizes)
def test_regression_equals_least_squares(rng, offset):
    y, d, r = rng.normal(size=(3, 2, 12, 1)) + offset
    found = regression.fit(y[..., None], d, r, np.ones((1, 12)))
    assert np.allclose(np.ravel(found), least_squares(y, d, r))


@quick
@given(rngs, sizes)
def test_contrast_ignores_a_shift_of_all_logits(rng, size):
    logits = rng.normal(size=(7, 5))
    shifted = regression.contrast(logits + size * rng.normal(size=(7, 1)))
    assert np.allclose(shifted, regression.contrast(logits))
    assert np.allclose(shifted[:, 0], logits[:, 0] - logits[:, 1:].mean(1))


@quick
@given(rngs, sizes, st.integers(2, 12))
def test_auc_is_linear_and_bounded(rng, scale, points):
    depths, (a, b) = np.sort(rng.uniform(0.01, 0.99, points)), rng.normal(size=(2, points))
    for auc in (lambda y: curves.donor_auc(y, depths), curves.readout_auc):
        assert np.isclose(auc(scale * a + b), scale * auc(a) + auc(b))
        assert min(a.min(), 0) <= auc(a) <= max(a.max(), 0)
    assert np.isclose(curves.donor_auc(a, depths), np.trapezoid([0, *a], [0, *depths]) / depths[-1])


@quick
@given(rngs, st.floats(0.05, 0.95))
def test_overtaking_depth_finds_a_planted_crossing(rng, crossing):
    depths = np.linspace(0.02, 0.98, 25)
    assert np.isclose(
        curves.overtaking_depth(rng.uniform(0.1, 1) * (depths - crossing), depths), crossing
    )


@quick
@given(rngs)
def test_covariance_split_adds_up(rng):
    x, y, widths = with_widths(rng)
    within, between = correlation.split_correlation(x, y, widths)
    assert np.allclose(
        within + between, [np.corrcoef(a, b)[0, 1] for a, b in zip(x, y, strict=True)]
    )
    assert np.allclose(
        correlation.split_correlation(correlation.standardise_within(x, widths), y, widths)[1], 0
    )


@quick
@given(rngs, sizes)
def test_standardising_removes_any_shift_and_scale_of_a_width(rng, size):
    x, _, widths = with_widths(rng)
    moved = x * rng.uniform(0.1, 10, 4)[widths] + size * rng.normal(size=4)[widths]
    assert np.allclose(*(correlation.standardise_within(v, widths) for v in (x, moved)))


@settings(quick, max_examples=5)
@given(rngs)
def test_crossed_bootstrap_equals_its_definition_and_keeps_pairs_together(rng):
    pairs, animals, depths = 12, 4, np.array([0.3, 0.8])
    clean, patched = rng.normal(size=(2 * pairs, animals)), rng.normal(size=(2, 2 * pairs, animals))
    auc = Patching("abcd", clean, patched.reshape(-1, animals), depths, raw=True).auc()
    drawn_animals = resample_counts(animals, CROSSED_RESAMPLES)
    fast = auc.resampled_means(CROSSED_RESAMPLES)
    for draw in rng.integers(0, CROSSED_RESAMPLES, 5):
        chosen = np.repeat(np.arange(pairs), second_factor_counts(pairs)[draw].astype(int))
        donors, recipients = np.r_[chosen, chosen + pairs], np.r_[chosen + pairs, chosen]
        betas = [
            [
                least_squares(y[donors, a], clean[donors, a], clean[recipients, a])[0]
                for y in patched
            ]
            for a in np.repeat(np.arange(animals), drawn_animals[draw].astype(int))
        ]
        assert np.isclose(fast[draw], curves.donor_auc(np.array(betas), depths).mean())


@quick
@given(rngs)
def test_weighted_spearman_equals_scipy_on_the_resample(rng):
    from scipy.stats import spearmanr

    x, y, counts = rng.permutation(12) // 2, rng.normal(size=12), rng.integers(1, 4, 12)
    expected = spearmanr(np.repeat(x, counts), np.repeat(y, counts)).statistic
    assert np.isclose(weighted_spearman(x, y, counts[None] / counts.sum())[0], expected)


@quick
@given(rngs)
def test_correlations_without_each_item_equal_their_definition(rng):
    x, y = rng.normal(size=(2, 3, 7)) + 50
    found = correlations("abc", x, y, crossed="items").factors["items"].without
    for item, row in enumerate(found):
        rests = zip(np.delete(x, item, 1), np.delete(y, item, 1), strict=True)
        assert np.allclose(row, [np.corrcoef(a, b)[0, 1] for a, b in rests])


def test_intervals_cover_a_planted_null_when_units_share_their_prompts():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        cells = rng.normal(size=(12, 1)) + 2 * rng.normal(size=12) + rng.normal(size=(12, 12))
        interval = Sample(range(12), cells, crossed="prompts").mean.interval
        covered.append(interval.low <= 0 <= interval.high)
    assert 0.92 < np.mean(covered) < 0.995


@pytest.fixture(scope="module")
def network():
    """Random weights. One thread, since sharing out such small products only costs time."""
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    from paperclaims.measurements.engine.network import Network

    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=8, num_hidden_layers=2, initializer_range=0.5, **shape)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield Network(model.eval().requires_grad_(False), torch.float32)
    torch.set_num_threads(threads)


sequences = st.lists(
    st.lists(st.integers(0, 3), min_size=1, max_size=5).map(tuple), min_size=1, max_size=6
)


@quick
@given(sequences, sequences)
def test_tree_scores_equal_teacher_forcing_on_any_targets(network, prompts, targets):
    import torch

    from paperclaims.measurements.engine.measure import measure
    from paperclaims.measurements.engine.requests import Continuations

    (answer,), engine = measure(network, [Continuations(prompts, targets)])
    assert engine == "sweep"
    rows = ((prompt, target) for prompt in prompts for target in targets)
    for (prompt, target), found in zip(rows, answer["values"], strict=True):
        logp = network.model(torch.tensor([prompt + target])).logits[0].log_softmax(-1)
        expected = sum(logp[len(prompt) - 1 + i, token] for i, token in enumerate(target))
        assert np.isclose(found.sum(), expected, atol=1e-4)
