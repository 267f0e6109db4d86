import numpy as np
import pytest
from scipy import stats

from paperclaims.fixtures.verify import Verify
from paperclaims.stats import (
    Fact,
    Interval,
    Sample,
    above,
    below,
    count,
    holds,
    judge,
    near,
    non_positive,
    survive_together,
    unresolved,
    within,
)

RULES = [above(0), below(0), non_positive(1), within(1), unresolved(1), near(0.1, 1)]


def sample(values, **options):
    return Sample([f"u{i}" for i in range(len(values))], values, **options)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_t(t, units=18):
    """Values with no skew and a standard error of 1."""
    return stats.zscore(np.arange(units), ddof=1) * np.sqrt(units) + t


def fields(finding, rule, **options):
    (verify := Verify())(finding, rule, **options)
    return verify.fields


@pytest.mark.parametrize(
    ("rule", "supported", "contradicted", "inconclusive"),
    [
        (above(0), (2, 1, 3), (-2, -3, -1), (1, 0, 2)),
        (below(0), (-2, -3, -1), (2, 1, 3), (-1, -2, 0)),
        (non_positive(1), (0, -3, 0.9), (2, 0.1, 3), (0.1, -1, 0.9)),
        (non_positive(1), (-2, -3, -1), (0.2, 0.1, 0.3), (-1, -3, 1)),
        (within(1), (0.5, 0.1, 0.9), (2, 1.5, 3), (0.5, 0, 1.1)),
        (near(5, 1), (5, 4.1, 5.9), (0, -0.5, 0.5), (5, 3.9, 5.5)),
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
    [
        *([], [0.5], [0.5, 0.51, 0.52], [0.0] * 18, [0.1] * 18, [-0.3] * 7),
        *([np.nan, *range(17)], [np.inf, *range(17)]),
    ],
)
def test_too_few_units_no_spread_or_nan_supports_nothing(rule, values):
    found = fields(sample(values), rule)
    assert (found["verdict"], bool(found["hint"])) == ("inconclusive", True)


def test_a_fact_on_few_units_with_nan_or_undecided_supports_nothing():
    for fact in (Fact(True, 3, "", units=3), Fact(True, np.nan, ""), Fact(None, 3, "")):
        assert judge(fact, holds) == "inconclusive"
    assert judge(Fact(False, 3, ""), holds) == "contradicted"


def test_a_script_can_print_a_verdict():
    verdict = judge(sample(with_t(5), over="words", limited_to="this oracle"), above(0))
    assert verdict == "supported"
    assert f"{verdict}".startswith("supported by the rule above(0): +5.0000 [+2.8902, +7.1098]")
    assert f"{verdict}".endswith("over 18 words), for this oracle")


def test_the_papers_bootstrap_is_shown_on_request_and_decides_nothing():
    values = with_t(2)
    means = values[np.random.default_rng(0).integers(0, 18, (100_000, 18))].mean(1)
    found = fields(sample(values, published=True), above(0))
    assert found["as_published"]["interval"] == pytest.approx(np.percentile(means, [2.5, 97.5]))
    assert (found["as_published"]["verdict"], found["verdict"]) == ("supported", "inconclusive")
    assert "as_published" not in fields(sample(values), above(0))


@pytest.mark.parametrize("units", [18, 500])
def test_fragile_when_one_unit_changes_the_verdict(units):
    just = stats.t.isf(0.025, units - 1) + 0.01
    (reason,) = judge(sample(with_t(just, units), over="words"), above(0)).fragile
    assert reason.endswith(f"is left out of the {units} words, the verdict becomes inconclusive.")
    assert judge(sample(with_t(5, units)), above(0)).fragile == []


def test_a_sample_or_a_claim_can_add_a_fragile_reason():
    change = sample(with_t(5), fragile="One oracle.") - sample(np.zeros(18))
    assert fields(change, above(0), fragile="Thin.")["fragile"] == ["One oracle.", "Thin."]


def test_units_to_settle_grow_with_the_square_of_the_width():
    assert 80 <= fields(sample(with_t(1)), above(0))["units_to_settle"] <= 89
    assert fields(sample(with_t(0)), above(0))["units_to_settle"] is None


def test_the_hint_names_the_factor_to_add():
    cells = 0.1 * noise(30, 1) + with_t(1, 5)
    found = fields(sample(cells, over="words", crossed="seeds"), above(0))
    assert (found["generalises_over"], found["main_factor"]) == (["words", "seeds"], "seeds")
    assert found["hint"].startswith("Add seeds: about 4")
    assert found["units_to_settle"] is None


@pytest.mark.parametrize("t", [-3, 0.5, 2.1, 2.12, 4])
def test_the_p_value_is_that_of_the_interval(t):
    expected = 2 * stats.t.sf(abs(t), 17)
    assert fields(sample(with_t(t)), above(0))["p_value"] == pytest.approx(expected, rel=0.01)
    assert fields(sample(with_t(t)), within(1))["p_value"] is None


def test_benjamini_hochberg_equals_scipys():
    for p in np.random.default_rng(0).random((30, 8)) ** 4:
        assert survive_together(p) == list(stats.false_discovery_control(p) <= 0.05)
    assert survive_together([]) == []


@pytest.mark.parametrize(
    ("last", "verdict", "is_fragile"),
    [
        (5, "supported", False),
        (1, "supported", True),
        (-1, "inconclusive", False),
        (-5, "contradicted", False),
    ],
)
def test_a_count_is_contradicted_only_when_a_unit_is_surely_wrong(last, verdict, is_fragile):
    units = sample([with_t(t) for t in (*[5, 6, 7, 8] * 4, last)], crossed="prompts")
    found = judge(count(units), holds)
    assert (found, bool(found.fragile)) == (verdict, is_fragile)
    assert judge(count(units, at_least=16), holds) == "supported"


def test_units_that_share_their_luck_are_not_counted_as_all_above_zero():
    rng = np.random.default_rng(0)
    draws = (rng.normal(size=12) + 0.1 * rng.normal(size=(18, 12)) for _ in range(100))
    found = [judge(count(sample(values, crossed="pairs")), holds) for values in draws]
    assert found.count("supported") <= 5


def test_a_count_without_intervals_for_its_units():
    def verdict(values, **options):
        return judge(count(sample(values), **options), holds)

    assert verdict([2, 3, 4, 5, 0]) == "inconclusive"
    assert verdict(with_t(-5)) == "contradicted"
    most = [verdict([2.0] * k + [-2.0] * (18 - k), at_least="most") for k in (13, 12, 6, 5)]
    assert most == ["supported", "inconclusive", "inconclusive", "contradicted"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: judge(0.3, above(0)), "cannot judge float"),
        (lambda: judge(sample([1, 2]), above), "one such as above"),
        (lambda: judge(sample([1, 2]), holds), "judges a Fact"),
        (lambda: within(-1), "margin must be above 0"),
        (lambda: above(np.nan), "finite number"),
        (lambda: count(sample([1, 2]), at_least=3), "1 to 2"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
