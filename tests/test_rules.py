import numpy as np
import pytest
from scipy import stats

from paperclaims.claims.oracle.grid import Grid
from paperclaims.measurements.stats.bootstrap import Sample, over_seeds
from paperclaims.measurements.stats.estimate import Estimate, Fact, Interval
from paperclaims.measurements.stats.rules import (
    above,
    below,
    fragility,
    holds,
    judge,
    non_positive,
    units_to_settle,
    unresolved,
    within,
)

RULES = [above(0), below(0), non_positive(1), within(1), unresolved(1)]


def sample(values, **options):
    return Sample([f"u{i}" for i in range(len(values))], np.array(values), **options)


@pytest.mark.parametrize(
    ("rule", "supported", "contradicted", "inconclusive"),
    [
        (above(0), (2, 1, 3), (-2, -3, -1), (1, 0, 2)),
        (below(0), (-2, -3, -1), (2, 1, 3), (-1, -2, 0)),
        (non_positive(1), (0, -3, 0.9), (2, 0.1, 3), (0.1, -1, 0.9)),
        (non_positive(1), (-2, -3, -1), (0.2, 0.1, 0.3), (-1, -3, 1)),
        (within(1), (0.5, 0.1, 0.9), (2, 1.5, 3), (0.5, 0, 1.1)),
        (unresolved(1), (0, -0.9, 0.9), (0.5, 0.1, 0.9), (0, -1.1, 0.9)),
    ],
)
def test_each_rule_follows_its_table(rule, supported, contradicted, inconclusive):
    verdicts = [
        rule(Interval(*interval), 18) for interval in (supported, contradicted, inconclusive)
    ]
    assert verdicts == ["supported", "contradicted", "inconclusive"]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
@pytest.mark.parametrize(
    "values",
    [[], [0.5], [0.5, 0.51, 0.52], [0.0] * 18, [0.1] * 18, [-0.3] * 7, [np.nan, *range(17)]],
)
def test_too_few_units_no_spread_or_nan_supports_nothing(rule, values):
    assert judge(sample(values).mean, rule) == "inconclusive"


def test_a_count_on_few_units_or_with_nan_supports_nothing():
    assert judge(Fact(True, 3, "", units=3), holds) == "inconclusive"
    assert judge(Fact(True, np.nan, ""), holds) == "inconclusive"


def test_from_15_units_the_interval_is_the_papers_bootstrap():
    values = np.random.default_rng(1).normal(size=18)
    means = values[np.random.default_rng(0).integers(0, 18, (100_000, 18))].mean(1)
    assert sample(values).mean.interval[1:] == pytest.approx(np.percentile(means, [2.5, 97.5]))


def test_below_15_units_the_t_interval_widens_it():
    values = np.random.default_rng(1).normal(size=6)
    assert sample(values).mean.interval[1:] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_a_rate_that_is_zero_everywhere_gets_the_exact_binomial_bound():
    never = sample([0.0] * 8, trials=200)
    assert (never - never).mean.interval.high == pytest.approx(
        stats.binomtest(0, 200).proportion_ci().high
    )
    few = sample([0.0] * 8, trials=16)
    assert [judge(s.mean, within(0.05)) for s in (never, few)] == ["supported", "inconclusive"]


@pytest.mark.parametrize("trials", [5, 16, 200])
def test_all_hits_minus_all_misses_is_bounded_by_both_rates(trials):
    always, never = (sample([rate] * 5, trials=trials) for rate in (1.0, 0.0))
    value, low, high = (always - never).mean.interval
    # The likeliest way for rates that differ by `low` to give this outcome.
    chance = ((1 + low) / 2) ** (2 * trials)
    assert (value, high, 0.004 < chance < 0.025) == (1, 1, True)
    assert judge((never - always).mean, above(0)) == "contradicted"


def test_one_lucky_seed_does_not_support_a_claim():
    rates = np.array([[0.9], [0.1], [0.1]]) + 0.001 * np.arange(8)
    words, own = list("abcdefgh"), Sample(list("abcdefgh"), np.full(8, 0.2))
    assert judge((Sample(words, rates.mean(0)) - own).mean, above(0)) == "supported"
    crossed = (over_seeds(words, rates, "words", None) - own).mean
    assert judge(crossed, above(0)) == "inconclusive"
    assert "words and base seeds" in crossed.method


def test_fragile_when_the_t_interval_or_one_unit_changes_the_verdict():
    spread = stats.zscore(np.arange(18.0), ddof=1) * np.sqrt(18)
    (reason,) = fragility(sample(spread + 2.0).mean, above(0))
    assert reason.startswith("inconclusive with the t interval, or without u")
    assert fragility(sample(spread + 5.0).mean, above(0)) == []


def test_units_to_settle_grow_with_the_square_of_the_width():
    assert 72 <= units_to_settle(Estimate(Interval(1, -1, 3), 18, ""), above(0)) <= 80
    assert units_to_settle(Estimate(Interval(0, -1, 1), 18, ""), above(0)) is None


def test_samples_pair_only_on_the_same_units():
    with pytest.raises(ValueError, match="cannot pair"):
        Sample("ab", [1, 2]) - Sample("ba", [1, 2])


def test_one_lucky_base_seed_does_not_support_a_claim():
    jitter = np.random.default_rng(0).normal(0, 0.01, (11, 8))
    rates = np.array([0.9, 0.4, 0.4, *[0.45] * 8])[:, None] + jitter
    grid = Grid(list("abcdefgh"), rates[:3], rates[3:])
    assert judge((grid.sample("base") - grid.sample("own")).mean, above(0)) == "inconclusive"
