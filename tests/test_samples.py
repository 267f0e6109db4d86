import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import false_support as simulated
from paperclaims.stats import (
    Sample,
    above,
    correlation,
    correlations,
    crossing,
    judge,
    of_mean,
    ratio,
    refitted,
    statistic,
    trend,
    within,
)


def sample(values, **options):
    return Sample(range(len(values)), values, **options)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def even(n, seed=0):
    """Values with mean 0, spread 1 and no skew."""
    return np.random.default_rng(seed).permutation(stats.zscore(np.arange(n), ddof=1))


def ends(found):
    return (found.mean if isinstance(found, Sample) else found).interval[1:]


def width(found):
    return np.ptp(ends(found))


def test_values_with_no_skew_get_the_t_interval():
    values = even(12) + 3
    assert ends(sample(values)) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize("units", [4, 6, 10, 30])
def test_false_support_stays_within_its_limits(units):
    limits = {"normal": 0.035, "heavy tails: t(3)": 0.035, "beta(1, 4)": 0.05, "exponential": 0.07}
    for kind, limit in limits.items():
        assert simulated.one_factor(kind, units) < limit
    for design in simulated.CROSSED:
        assert simulated.crossed(design, units, runs=3000)[0] < 0.035


@pytest.mark.parametrize("units", [10, 20])
def test_power_is_within_five_points_of_the_t_interval(units):
    ours, theirs = simulated.power(units)
    assert 0 < theirs - ours < 0.05


@pytest.mark.parametrize(("hits", "n"), [(0, 4), (19, 20), (20, 20), (200, 200), (3, 50_000)])
def test_booleans_get_clopper_and_pearsons_interval(hits, n):
    expected = tuple(stats.binomtest(hits, n).proportion_ci())
    assert ends(sample(np.arange(n) < hits)) == pytest.approx(expected, abs=1e-7)
    assert ends(sample(np.arange(n) < hits, limits=(0, 1))) == pytest.approx(expected, abs=1e-7)


def test_paired_booleans_agree_with_mcnemars_exact_test():
    for gained, lost in np.ndindex(11, 3):
        before = np.repeat([False, True, True], [gained, lost, 25])
        after = np.repeat([True, False, True], [gained, lost, 25])
        is_sure = stats.binom.sf(gained - 1, gained + lost, 0.5) < 0.025
        assert (judge(sample(after) - sample(before), above(0)) == "supported") == is_sure
    assert 0.015 < simulated.paired_yes_or_no(8) <= 0.025


def test_one_more_hit_never_weakens_a_rate_over_clusters():
    order, names = np.random.default_rng(0).permutation(60), list("abcdef") * 10
    found = np.array([ends(Sample(names, order < hits)) for hits in range(61)])
    assert (np.diff(found, axis=0) > -1e-9).all()
    assert (found[0, 0], found[-1, 1]) == (0, 1)


def test_all_misses_are_bounded_over_words_and_not_over_trials():
    never = sample(np.zeros((8, 25), dtype=bool), crossed="prompts")
    assert ends(never - never)[1] == pytest.approx(stats.binomtest(0, 8).proportion_ci().high)


def test_an_interval_stays_within_its_limits():
    high = sample([0.2, 0.9, 0.99, 0.98], limits=(0, 1))
    assert (ends(high), ends(1 - 2 * high)) == ((0, 1), (-1, 1))


def test_rows_with_one_name_are_one_unit():
    values = [-0.5, 0.2, 0.6, 1.1]
    repeated = Sample(list("abcd") * 10 + ["a"] * 30, values * 10 + values[:1] * 30)
    assert repeated.mean.units == 4
    assert ends(repeated) == pytest.approx(ends(sample(values)))


def test_arithmetic_pairs_units_by_name_and_keeps_the_design():
    a, b = noise(2, 6, 5)
    first = Sample("abcdef", a, crossed="prompts")
    second = Sample("fedcba", b[::-1], crossed="prompts")
    expected = sample((a + b) / 2 - 3 * a + 1, crossed="prompts")
    assert ends(sum([first, second]) / 2 - np.float32(3) * first + 1) == pytest.approx(
        ends(expected)
    )
    assert (first / second).values == pytest.approx(a.mean(1) / b.mean(1))
    assert (first > second).points["a"] == (a[0].mean() > b[0].mean())


def test_shared_luck_cancels_and_independent_luck_adds():
    luck = even(5)
    a, b = (0.01 * noise(8, 5, seed=seed) + luck for seed in (1, 2))
    same = sample(a, crossed="seeds") - sample(b, crossed="seeds")
    other = sample(a, crossed="seeds") - sample(b, crossed="other seeds")
    assert width(same) < 0.05
    assert width(other) == pytest.approx(2 * stats.t.isf(0.025, 4) * np.sqrt(2 / 5), rel=0.01)


def test_one_lucky_seed_supports_a_claim_only_about_those_seeds():
    lead = sample(np.array([0.7, -0.1, -0.1]) + 0.01 * noise(8, 3), crossed="seeds")
    assert judge(lead, above(0)) == "inconclusive"
    fixed = judge(lead.fixing("seeds"), above(0))
    assert (fixed, fixed.finding.limited_to) == ("supported", ("these seeds",))


@pytest.mark.parametrize("used", [1, 4])
def test_luck_is_borrowed_from_peers(used):
    found = sample(1e-6 * even(10)).with_luck("oracles", 0.2 * even(21), used=used)
    assert width(found) == pytest.approx(2 * stats.t.isf(0.025, 20) * 0.2 / used**0.5, rel=1e-3)


def test_fixed_strata_leave_out_the_spread_between_them():
    templates = np.repeat([0, 5, 20], 10)
    found = sample(templates + np.tile(even(10), 3), strata=templates)
    assert width(found) == pytest.approx(2 * stats.t.isf(0.025, 27) / 30**0.5)


def test_a_refitted_statistic_equals_the_design_written_out():
    cells = noise(6, 12) + noise(12)
    found = refitted(range(6), lambda w: w @ cells.T / w.sum(1)[:, None], crossed={"n": range(12)})
    assert ends(found) == pytest.approx(ends(sample(cells, crossed="n")))


def test_correlations_are_0_where_a_side_is_constant():
    x = np.stack([np.full((5, 30), 0.1), noise(5, 30)], 1)
    found = correlations("abcde", x, noise(5, 30)[:, None], crossed="numbers")
    assert found.band() == pytest.approx(np.array([[0, 1]] * 3))


def test_a_ratio_has_fiellers_interval():
    bottom, top = 3 + even(15), 4 - 0.5 * even(15)
    found = ratio(sample(top), sample(bottom))
    assert found.interval.value == pytest.approx(4 / 3)
    for end in ends(found):
        assert stats.ttest_1samp(top - end * bottom, 0).pvalue == pytest.approx(0.05, rel=1e-3)
    assert ends(ratio(sample(-top), sample(-bottom))) == pytest.approx(ends(found))
    assert judge(ratio(sample(top), sample(bottom - 2.9)), above(0)) == "inconclusive"


@pytest.mark.parametrize(("ranked", "scipys"), [(False, stats.pearsonr), (True, stats.spearmanr)])
def test_a_correlation_is_scipys_and_no_narrower_than_fishers(ranked, scipys):
    x = np.round(noise(20), 1)
    y = x + 0.5 * noise(20, seed=1)
    found = correlation(sample(x), sample(y), ranked=ranked)
    assert found.interval.value == pytest.approx(scipys(x, y).statistic)
    assert np.ptp(np.arctanh(ends(found))) > 2 * 1.959 / 17**0.5
    assert judge(found, above(0)) == "supported"
    assert judge(correlation(sample(x), sample(0 * y), ranked=ranked), within(2)) == "inconclusive"


def test_perfect_ranks_need_five_units():
    found = [correlation(s := sample(even(n)), s, ranked=True) for n in (4, 5)]
    assert [judge(rho, above(0)) for rho in found] == ["inconclusive", "supported"]


def test_own_statistics_see_the_design():
    found = sample(noise(12, 6) + 3 * even(6), crossed="seeds")
    for own in (statistic(np.mean, found), of_mean(lambda mean: mean, found)):
        assert ends(own) == pytest.approx(ends(found), rel=0.03)
    assert 0.01 < simulated.derived("`statistic`: a median", 15, runs=400) < 0.04


def test_a_trend_is_each_units_slope():
    slopes = noise(5)
    series = [sample(2 + slopes * x) for x in (1, 2, 7)]
    assert trend(series, [1, 2, 7]).values == pytest.approx(slopes)
    assert trend(series).values == pytest.approx(3 * slopes)


def test_a_crossing_lies_between_the_points_that_are_surely_on_each_side():
    curves = sample(np.array([-2, -1, -0.01, 0.03, 1, 2]) + 0.1 * even(10)[:, None])
    assert crossing(curves, range(6)).interval == (3, 1, 4)
    assert crossing(curves, range(6), interpolate=True).interval.value == pytest.approx(2.25)
    assert judge(crossing(curves - 1.99, range(6)), above(0)) == "inconclusive"


def test_memory_stays_in_step_with_the_units():
    values = noise(10_000) + 0.025
    tracemalloc.start()
    verdict = judge(sample(values, published=True), above(0))
    assert (verdict, verdict.fragile, verdict.finding.published) == ("supported", [], None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_a_data_frames_columns_make_a_sample():
    table = pd.DataFrame({"word": list("abcd") * 2, "hit": [True] * 7 + [False]}, range(8, 0, -1))
    assert Sample(table.word, table.hit).points == {"a": 1, "b": 1, "c": 1, "d": 0.5}


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[1] / "docs/samples.md").read_text()
    blocks = [block.partition("```")[0] for block in page.split("```python\n")[1:]]
    names = {}
    exec("\n".join(blocks), names)
    assert str(names["verdict"]) in page


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Sample("abc", [1, 2]), "3 names for 2 values"),
        (lambda: Sample("a", 1), "one value for each name"),
        (lambda: Sample("ab", ["x", "y"]), "must be real numbers"),
        (lambda: Sample("ab", [[1], [1, 2]]), "rows of one length"),
        (lambda: Sample("ab", [1, 2], rate=True), "outside the limits"),
        (lambda: Sample("ab", [1, 2], limits=(2, 1)), "limits must be"),
        (lambda: Sample("ab", [1, 2], crossed="seeds"), "an axis for each of units and seeds"),
        (lambda: Sample("ab", noise(2, 2), crossed={"prompts": "pp"}), "prompts repeats p"),
        (lambda: Sample("aa", [1, 2], strata="xy"), "two strata"),
        (lambda: Sample("ab", [1, 2]) - Sample("ac", [1, 2]), "only one of them has b and c"),
        (lambda: Sample("ab", [1, 2]) * np.ones(2), "not ndarray"),
        (lambda: sample(noise(4, 2), crossed="s") - sample(noise(4, 3), crossed="s"), "s differ"),
        (lambda: sample(noise(4, 2)).mean, "Name that axis with crossed="),
        (lambda: sample(noise(4, 2)).map(np.mean), "axis=-1"),
        (lambda: bool(sample(noise(4)) > 0), "judge"),
        (lambda: correlation(noise(4), noise(4)), "takes samples, not ndarray"),
        (lambda: statistic(np.sort, sample(noise(4))), "one number"),
        (lambda: trend([sample(noise(4))]), "two or more"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
