"""Every claim and control is supported where it is true, and contradicted where it is false."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from paperclaims.claims.subliminal.regression import Regression, contrast, donor_auc
from paperclaims.claims.subliminal.tests.worlds import World, evidence
from paperclaims.claims.subliminal.transfer import ANIMALS, MEASURES, Outcomes
from paperclaims.fixtures.verify import Verify
from paperclaims.stats import Sample
from tests.claims import declared_in, verdicts

TESTS = declared_in("paperclaims.claims.subliminal")
FOLDER = Path(__file__).parent


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def model(**effects):
    return lambda fixture: evidence(fixture, World(**effects))


def along(*worlds):
    return lambda fixture: [evidence(fixture.rpartition("_")[0], world) for world in worlds]


def larger(**effects):
    """A pair whose larger model differs from the default world in these ways."""
    return along(World(), replace(World(seed=1), **effects))


def series(effect, *sizes):
    return along(*(World(seed=seed, **{effect: size}) for seed, size in enumerate(sizes)))


def transfer(steering=0.0, frozen=0.0):
    rate = np.arange(16.0)
    measures = {name: frozen * rate + noise(16, seed=i) for i, name in enumerate(MEASURES, 1)}
    table = Outcomes(ANIMALS, rate, steering * rate + noise(16), measures)
    return lambda _: SimpleNamespace(outcomes=table)


EARLIER, LATER = larger(handover=0.4), larger(handover=0.9)
WEAKER, STRONGER = larger(geometry=0.05), larger(geometry=0.6)
SAME, READS_EARLIER = larger(), larger(readable_from=0.3)
REPEATED = along(World(), World(geometry=0.301, answer_readout=3.01))
SPLIT, REVERSED = model(behavior=-0.1, width_effect=1), model(behavior=-0.3)
# For each id: evidence on which it is true, and evidence on which it is false.
CASES = {
    "behavior_association": (model(), REVERSED),
    "behavior_median_positive": (model(), REVERSED),
    "behavior_change_unresolved": (SAME, larger(behavior=0.6)),
    "behavior_is_animal_specific": (model(), model(behavior=0.1, other_behavior=0.3)),
    "entangled_number_raises_concept": (model(), REVERSED),
    "geometry_predicts_behavior": (model(), model(geometry=-0.3)),
    "geometry_is_animal_specific": (model(), model(geometry=0.1, other_geometry=0.3)),
    "geometry_weakens": (WEAKER, STRONGER),
    "geometry_weakens_for_most_concepts": (WEAKER, STRONGER),
    "geometry_weakens_on_first_token": (WEAKER, STRONGER),
    "geometry_specificity_weakens": (WEAKER, STRONGER),
    "geometry_weakens_on_causal_subset": (WEAKER, STRONGER),
    "geometry_weakens_along_series": (
        series("geometry", 0.6, 0.3, 0.1),
        series("geometry", 0.3, 0.1, 0.6),
    ),
    "backend_drift_small": (REPEATED, WEAKER),
    "backend_readout_drift_small": (REPEATED, READS_EARLIER),
    "answer_is_readable": (model(), model(answer_readout=-3)),
    "readout_change_unresolved": (SAME, READS_EARLIER),
    "readout_unresolved_on_causal_subset": (SAME, READS_EARLIER),
    "readout_is_late": (model(), model(readable_from=0.2)),
    "number_positions_read_weakly": (model(), model(number_readout=2)),
    "number_position_readout_is_low": (model(), model(number_readout=0.3)),
    "donor_auc_rises": (EARLIER, LATER),
    "donor_auc_rises_for_every_concept": (EARLIER, LATER),
    "donor_leads_at_half_depth": (EARLIER, LATER),
    "recipient_fades_at_half_depth": (EARLIER, LATER),
    "donor_leads_with_eight_blocks_left": (EARLIER, LATER),
    "donor_auc_rises_on_raw_logits": (EARLIER, LATER),
    "donor_auc_rises_on_raw_logits_for_every_concept": (EARLIER, LATER),
    "donor_rise_survives_any_pair": (EARLIER, LATER),
    "donor_rise_in_both_directions": (EARLIER, LATER),
    "neither_direction_drives_the_rise": (EARLIER, larger(handover=0.4, one_way=True)),
    "donor_auc_rises_on_full_curve": (EARLIER, LATER),
    "donor_auc_rises_along_series": (
        series("handover", 0.8, 0.6, 0.4),
        series("handover", 0.6, 0.4, 0.8),
    ),
    "control_changes_more_than_readout": (EARLIER, larger(handover=0.6, readable_from=0.3)),
    "donor_beats_permuted": (model(), model(permuted_leak=2)),
    "permuted_is_near_zero_at_every_depth": (model(), model(permuted_leak=0.15)),
    "wrong_concepts_are_far_below": (model(), model(concept_mix=0.6)),
    "condition_numbers_stay_small": (model(), model(twins=True)),
    "geometry_and_control_diverge": (
        larger(handover=0.4, geometry=0.05),
        larger(handover=0.4, geometry=0.6),
    ),
    "control_leaves_the_number_tokens": (model(), model(at_numbers=(0.2, 0.9))),
    "few_heads_carry_control": (model(), model(few_heads=(0.1, -0.1))),
    "width_three_non_positive": (SPLIT, model()),
    "pooled_sum_negative": (SPLIT, model()),
    "per_token_mean_turns_positive": (SPLIT, REVERSED),
    "width_controlled_non_positive": (SPLIT, model(width_effect=1)),
    "between_width_term_drives_sign": (SPLIT, model(width_effect=-1)),
    "between_width_term_overwhelms": (SPLIT, model(behavior=-1, width_effect=0.1)),
    "frozen_measures_miss_transfer_gate": (transfer(), transfer(frozen=1)),
    "steering_predicts_transfer": (transfer(steering=0.5), transfer(steering=-0.5)),
    "steering_beats_frozen_measures": (transfer(0.5, -0.3), transfer(-0.3, 0.5)),
    "last_readout_equals_logits": (model(), model(error=0.01)),
    "identity_patch_changes_nothing": (model(), model(error=0.01)),
    "permuted_donor_has_no_effect": (model(), model(permuted_leak=0.5)),
    "wrong_concepts_fall_short": (model(), model(concept_mix=2)),
    "regression_is_well_conditioned": (model(), model(twins=True)),
    "transfer_is_predictable": (transfer(steering=0.5), transfer()),
}


@pytest.mark.parametrize("name", sorted(TESTS))
def test_holds_where_true_and_fails_where_false(name):
    true, false = CASES[name]
    assert verdicts(TESTS[name], true) == {"supported"}
    assert verdicts(TESTS[name], false) == {"contradicted"}


@pytest.mark.parametrize(
    "name", ["donor_auc_rises_for_every_concept", "donor_rise_survives_any_pair"]
)
def test_a_count_or_premise_that_noise_leaves_open_is_not_supported(name):
    assert verdicts(TESTS[name], along(World(), World(seed=3, handover=0.7))) != {"supported"}


@pytest.mark.parametrize(
    "name", ["donor_auc_rises", "donor_leads_at_half_depth", "donor_rise_survives_any_pair"]
)
@pytest.mark.parametrize(("leak", "is_fragile"), [(0, False), (0.5, True)])
def test_a_rise_is_fragile_if_a_third_number_gives_half_of_it(name, leak, is_fragile):
    fixture = "half_depth_pair" if "half" in name else "patching_pair"
    TESTS[name](larger(handover=0.4, permuted_leak=leak)(fixture), verify := Verify())
    assert verify.fields["verdict"] == "supported"
    assert any("third number" in reason for reason in verify.fields["fragile"]) == is_fragile


@pytest.mark.parametrize(
    ("name", "fixture", "world"),
    [
        ("behavior_association", "behavior", model()),
        ("entangled_number_raises_concept", "entanglement", model()),
        ("geometry_weakens", "geometry_pair", WEAKER),
        ("donor_auc_rises", "patching_pair", EARLIER),
        ("control_leaves_the_number_tokens", "token_patching", model()),
    ],
)
def test_a_placebo_takes_the_effect_away_and_the_shared_factor_is_counted(name, fixture, world):
    TESTS[name](world(fixture), verify := Verify(placebo_draws=60))
    assert verify.fields["verdict"] == "supported"
    assert verify.fields["placebo"]["supported"] <= 4
    animals, shared = verify.fields["generalises_over"]
    assert (animals, "number" in shared) == ("animals", True)


def test_the_withdrawn_estimator_fails_the_permutation_control_and_the_regression_does_not():
    """Subtracting the recipient puts it on both sides, so any patch seems to follow the donor."""
    reference = np.load(FOLDER / "data/smollm2-135m.npz")
    clean, permuted = reference["clean_logits"].astype(float), reference["permuted_patched_logits"]
    depths, animals = reference["blocks"] / 30, list(reference["animals"])
    regression = Regression.of(animals, clean, permuted.astype(float)).auc(depths)
    donor, recipient = (contrast(clean)[reference[role]] for role in ("donor", "recipient"))
    x, y = donor - recipient, contrast(permuted) - recipient
    slopes = ((y - y.mean(1, keepdims=True)) * x).sum(1) / (x * x).sum(0)
    subtraction = Sample(animals, donor_auc(slopes.T, depths))
    for auc, verdict in ((regression, "supported"), (subtraction, "contradicted")):
        patching = evidence("patching", World())
        patching.permuted_auc = lambda auc=auc: auc
        assert verdicts(TESTS["permuted_donor_has_no_effect"], lambda _, p=patching: p) == {verdict}


def test_the_page_lists_every_claim_and_control():
    text = (FOLDER.parent / "README.md").read_text()
    assert [name for name in TESTS if f"`{name}`" not in text] == []
