"""Properties that the estimators must have, whatever the data."""

import numpy as np
import platformdirs
import pytest
from hypothesis import configuration, given, settings
from hypothesis import strategies as st

from paperclaims.measurements.stats.ranks import weighted_spearman
from paperclaims.stats import Sample, correlations

pytestmark = pytest.mark.invariant
configuration.set_hypothesis_home_dir(platformdirs.user_cache_path("paperclaims") / "hypothesis")
quick = settings(max_examples=20, derandomize=True, database=None, deadline=None)
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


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
