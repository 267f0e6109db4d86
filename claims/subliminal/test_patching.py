import pytest

from paperclaims import Fact, above, below, claim, holds, judge
from paperclaims.claims.subliminal import summaries


@claim(
    "Donor control comes earlier in the larger model",
    source="§4, Table 3",
    reported=(0.286, 0.272, 0.300),
)
def test_donor_auc_rises(patching_pair, verify):
    small, large = patching_pair
    verify(large.donor_auc() - small.donor_auc(), above(0))


@claim("Donor control rises for every animal", source="§4, Figure 1C", reported={"of 18": 18})
def test_donor_auc_rises_for_every_concept(patching_pair, verify):
    small, large = patching_pair
    verify(summaries.every_unit_rises(large.donor_auc() - small.donor_auc()), holds)


@claim(
    "At half depth the donor has more control in the larger model",
    source="§4, Table 4",
    reported={"0.038 to 0.773": 0.735},
)
def test_donor_leads_at_half_depth(half_depth_pair, verify):
    (small, _), (large, _) = (model.coefficients_at("half_depth") for model in half_depth_pair)
    verify(large - small, above(0))


@claim(
    "At half depth the recipient has less control in the larger model",
    source="§4, Table 4",
    reported={"0.943 to 0.189": -0.754},
)
def test_recipient_fades_at_half_depth(half_depth_pair, verify):
    (_, small), (_, large) = (model.coefficients_at("half_depth") for model in half_depth_pair)
    verify(large - small, below(0))


@claim(
    "With eight blocks left the donor has more control in the larger model",
    source="§4",
    reported={"0.592 to 0.948": 0.356},
)
def test_donor_leads_with_eight_blocks_left(eight_left_pair, verify):
    (small, _), (large, _) = (model.coefficients_at("eight_left") for model in eight_left_pair)
    verify(large - small, above(0))


@claim(
    "Donor control also rises on raw logits", source="§4, Table 5", reported=(0.274, 0.259, 0.289)
)
def test_donor_auc_rises_on_raw_logits(patching_pair, verify):
    small, large = patching_pair
    verify(large.donor_auc(raw=True) - small.donor_auc(raw=True), above(0))


@claim(
    "Donor control rises whichever number pair is left out",
    source="§4, Table 5",
    reported={"smallest": 0.2850, "largest": 0.2876},
)
def test_donor_rise_survives_any_pair(patching_pair, verify):
    small, large = patching_pair
    rise = judge((large.donor_auc() - small.donor_auc()).mean, above(0))
    changes = large.auc_changes_without_each_pair(small)
    detail = f"the rise is {rise}; without one pair, {changes.min():+.4f} to {changes.max():+.4f}"
    verify(
        Fact(rise == "supported" and changes.min() > 0, changes.min(), detail, len(changes)), holds
    )


@claim("Donor control rises in each direction of the pairs", source="§4")
@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_donor_rise_in_both_directions(patching_pair, direction, verify):
    small, large = (model.donor_auc(direction=direction) for model in patching_pair)
    verify(large - small, above(0))


@claim("Most animals lose geometry and gain donor control", source="§4", reported={"of 18": 14})
def test_geometry_and_control_diverge(geometry_and_patching_pair, verify):
    small, large = geometry_and_patching_pair
    geometry, control = (
        large.geometry_r() - small.geometry_r(),
        large.donor_auc() - small.donor_auc(),
    )
    verify(summaries.most_units_diverge(geometry, control), holds)


@claim(
    "The donor's own state has more control than another number's", source="Ours, beside Table 5"
)
def test_donor_beats_permuted(patching, verify):
    verify(patching.donor_auc() - patching.permuted_auc(), above(0))


@claim(
    "Donor control rises on the curve over every depth",
    source="Ours, beside §5's limit of five depths",
)
def test_donor_auc_rises_on_full_curve(full_curve_pair, verify):
    small, large = (model.patching("every_depth").auc() for model in full_curve_pair)
    verify(large - small, above(0))
