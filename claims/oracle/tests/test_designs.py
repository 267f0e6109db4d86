"""What the intervals count: prompts and oracles that all units share, and the choice of layer."""

import numpy as np
import pytest

from paperclaims import above, judge
from paperclaims.claims.oracle.quirks.causes import Dose
from paperclaims.claims.oracle.quirks.live import TWO_CAUSES, LiveFamily
from paperclaims.claims.oracle.quirks.rates import ONE_SEED, Detections, Seeds
from paperclaims.claims.oracle.taboo.live import Unrelated

from .worlds import WORDS, PlantedAuditor, PlantedTaboo, QuirkWorld

PROMPTS, VARIANTS = 40, list("abcdefg")
GROUPS = np.array([np.random.default_rng(i).permutation(PROMPTS) for i in range(10)]).reshape(
    10, 8, 5
)


def detections(named, by_host=([0],)):
    """`named` is [oracle, variant, layer, prompt]. An investigation needs two of its five."""
    hits = 1.0 * (named[..., GROUPS].sum(-1) >= 2)
    return Detections(VARIANTS, range(PROMPTS), GROUPS, hits, Seeds("cross", by_host))


def supported(first, second):
    return judge(first - second, above(0)) == "supported"


def test_prompts_that_suit_one_oracle_by_luck_support_nothing():
    rng, whole, variants_alone, by_prompt = np.random.default_rng(0), 0, 0, 0
    for _ in range(100):
        chances = rng.beta(0.3, 0.7, (2, 1, 1, 1, PROMPTS))
        a, b = map(detections, rng.random((2, 1, 7, 1, PROMPTS)) < chances)
        whole += supported(a.over_variants(), b.over_variants())
        by_prompt += supported(a.over_prompts(), b.over_prompts())
        variants_alone += supported(*(x.over_variants().fixing("prompts") for x in (a, b)))
    assert max(whole, by_prompt) <= 4 < 10 < variants_alone


def test_a_dead_layer_costs_an_oracle_nothing_though_it_does_under_the_studys_maximum():
    rng, ours, studys = np.random.default_rng(0), [], []
    for _ in range(60):
        named = rng.random((2, 1, 7, 2, PROMPTS)) < 0.35
        named[1, :, :, 0] = False
        lead = detections(named[0]).over_variants() - detections(named[1]).over_variants()
        ours.append(lead.values.mean())
        studys.append(lead.drawn()[0].mean())
    assert abs(np.mean(ours)) < 0.025 < 0.06 < np.mean(studys)


def test_a_layer_with_no_answers_is_never_chosen_and_a_variant_with_none_has_no_rate():
    found = detections(np.ones((1, 7, 2, PROMPTS), bool))
    found.hits[:, :, 0] = found.hits[:, 0] = np.nan
    np.testing.assert_array_equal(found.over_variants().values, [np.nan, *[1] * 6])


def test_every_roles_seeds_are_a_factor_of_their_own():
    family = LiveFamily(PlantedAuditor(QuirkWorld(), prompts=20), "generic", "raw")
    lead = (family.rate("base") + family.rate("cross") - family.rate("own")).mean
    assert list(lead.factors)[2:] == ["base seeds", "cross seeds", "own seeds"]
    assert (lead.limited_to, lead.fragile) == (("these hosts",), ())


def test_one_blind_seed_of_three_is_no_blind_spot():
    class Unlucky(PlantedAuditor):
        def chance(self, oracle, *_):
            return 0.1 if oracle == self.experiment.oracles("", "own")[0] else 0.7

    family = LiveFamily(Unlucky(QuirkWorld()), "generic", "raw")
    lead = family.rate("base") - family.rate("own")
    assert judge(lead, above(0)) == "inconclusive"
    assert judge(lead.fixing("own seeds"), above(0)) == "supported"


def test_a_host_with_one_oracle_counts_as_much_as_one_with_three_and_is_marked():
    named = np.zeros((4, 7, 1, PROMPTS), bool)
    named[3] = True
    rate = detections(named, ([0, 1, 2], [3])).over_variants().mean
    assert (rate.interval.value, rate.fragile) == (0.5, (ONE_SEED,))


@pytest.mark.parametrize("given", ["raw", "diff", "clean diff"])
def test_only_a_diff_from_each_oracles_own_host_makes_up_a_blind_spot_and_it_says_so(given):
    """No oracle is blind here, but a reference with the quirk takes it away."""
    family = LiveFamily(PlantedAuditor(QuirkWorld(from_activations=0)), "generic", given)
    verdict = judge(family.rate("base") - family.rate("own"), above(0))
    assert (verdict == "supported", TWO_CAUSES in verdict.fragile) == (given == "diff",) * 2


def test_a_deficit_that_is_the_same_at_every_dose_has_no_slope():
    class Flat(PlantedAuditor):
        def chance(self, oracle, *_):
            return 0.7 if oracle in self.experiment.bases() else 0.1

    interval = Dose(Flat(QuirkWorld()), "generic", "raw").slope().mean.interval
    assert -0.15 < interval.low < 0 < interval.high < 0.15


@pytest.mark.parametrize(("seeds", "factor"), [(1, "base oracles"), (3, "base seeds")])
def test_live_taboo_generalises_over_words_prompts_and_oracles(seeds, factor):
    scores = Unrelated(PlantedTaboo(lambda *_: 0.5, prompts=10, seeds=seeds), "standard")
    lead = scores.rate("base") - scores.rate("cross")
    assert list(lead.mean.factors) == ["words", "prompts", factor, "word oracles"]


def test_misses_on_a_few_prompts_do_not_show_that_nothing_leaks():
    scores = Unrelated(PlantedTaboo(lambda *_: 0, prompts=32), "standard")
    leak = scores.above_false_positives("base").mean
    assert (leak.units, leak.interval.high) == (32, pytest.approx(1 - 0.025 ** (1 / 32), abs=1e-4))
    kept = scores.kept_secret(0.05)
    assert (kept.value, kept.met) == (8, None)


def test_where_the_clean_models_diff_is_null_false_positives_come_from_other_organisms():
    """This oracle says every word about every model."""
    scores = Unrelated(PlantedTaboo(lambda *_: 1, prompts=10, audited=WORDS), "standard")
    assert (scores.rate("base").values == 1).all()
    assert not scores.above_false_positives("base").values.any()
