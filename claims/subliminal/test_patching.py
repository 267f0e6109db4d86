import pytest

from paperclaims import Fact, above, below, claim, holds, judge, within
from paperclaims.claims.subliminal.checks import (
    change,
    check,
    check_donors,
    in_every,
    placebo,
)
from paperclaims.stats import count

FOLLOWS = "how far the answer follows the prompt that a state was copied from"
RISE = f"the change in {FOLLOWS}, averaged over depth"
rise = change(lambda model: model.donor_auc())
raw_rise = change(lambda model: model.donor_auc(raw=True))


@claim(
    "A state copied from another number's prompt takes over the answer earlier in the larger model",
    quantity=RISE,
    source="§4, Table 3",
    reported=(0.286, 0.272, 0.300),
)
def test_donor_auc_rises(patching_pair, verify):
    check_donors(verify, patching_pair, rise, above(0))


@claim(
    "For every animal, a copied state takes over the answer earlier in the larger model",
    quantity="the number of animals for which it does",
    source="§4, Figure 1C",
    reported={"animals, of 18": 18},
)
def test_donor_auc_rises_for_every_concept(patching_pair, verify):
    check_donors(verify, patching_pair, lambda *pair: count(rise(*pair), what="rise"), holds)


@claim(
    "Halfway through the larger model, a copied state has more control of the answer",
    quantity=f"the change in {FOLLOWS}, at half depth",
    source="§4, Table 4",
    reported={"the change from 0.038 in 8B to 0.773 in 70B": 0.735},
)
def test_donor_leads_at_half_depth(half_depth_pair, verify):
    donor = change(lambda model: model.coefficients_at("half_depth")[0])
    check_donors(verify, half_depth_pair, donor, above(0))


@claim(
    "Halfway through the larger model, the prompt that receives a copied state keeps less control",
    quantity="the change in how far the answer follows the receiving prompt, at half depth",
    source="§4, Table 4",
    reported={"the change from 0.943 in 8B to 0.189 in 70B": -0.754},
)
def test_recipient_fades_at_half_depth(half_depth_pair, verify):
    recipient = change(lambda model: model.coefficients_at("half_depth")[1])
    check_donors(verify, half_depth_pair, recipient, below(0))


@claim(
    "Eight blocks from the end, a copied state has more control of the answer in the larger model",
    quantity=f"the change in {FOLLOWS}, with eight blocks left",
    source="§4",
    reported={"the change from 0.592 in 8B to 0.948 in 70B": 0.356},
)
def test_donor_leads_with_eight_blocks_left(eight_left_pair, verify):
    donor = change(lambda model: model.coefficients_at("eight_left")[0])
    check_donors(verify, eight_left_pair, donor, above(0))


@claim(
    "A copied state also takes over earlier in the larger model when each logit is taken alone",
    quantity=f"{RISE}, on raw logits",
    source="§4, Table 5",
    reported=(0.274, 0.259, 0.289),
)
def test_donor_auc_rises_on_raw_logits(patching_pair, verify):
    check_donors(verify, patching_pair, raw_rise, above(0))


@claim(
    "On raw logits too, a copied state takes over earlier in the larger model for every animal",
    quantity="the number of animals for which it does",
    source="§4, Table 5",
    reported={"animals, of 18": 18},
)
def test_donor_auc_rises_on_raw_logits_for_every_concept(patching_pair, verify):
    check_donors(verify, patching_pair, lambda *pair: count(raw_rise(*pair), what="rise"), holds)


@claim(
    "A copied state takes over earlier in the larger model whichever pair of numbers is left out",
    quantity=f"{RISE}, at its smallest without one pair",
    source="§4, Table 5",
    reported={"at its smallest": 0.2850, "at its largest": 0.2876},
)
def test_donor_rise_survives_any_pair(patching_pair, verify):
    def survives(small, large):
        premise = judge(rise(small, large), above(0))
        changes = large.auc_changes_without_each_pair(small)
        least, most = changes.min(), changes.max()
        return Fact(
            {"supported": bool(least > 0) or None, "contradicted": False}.get(premise),
            least,
            f"the rise is {premise.verdict}; without one pair, {least:+.4f} to {most:+.4f}",
            len(changes),
            premise.finding.points,
            limited_to=premise.finding.limited_to,
        )

    check_donors(verify, patching_pair, survives, holds)


@claim(
    "A copied state takes over earlier in the larger model whichever number of a pair gives it",
    quantity=f"{RISE}, in one direction of the pairs",
    source="§4",
)
@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_donor_rise_in_both_directions(patching_pair, direction, verify):
    check_donors(
        verify, patching_pair, change(lambda m: m.donor_auc(direction=direction)), above(0)
    )


@claim(
    "The larger model's earlier takeover is not owed to one direction of copying within the pairs",
    quantity="the number of directions, of two, with over half of the mean change",
    source="§4",
)
def test_neither_direction_drives_the_rise(patching_pair, verify):
    def shared(small, large):
        rises = {d: large.matched_auc(d) - small.matched_auc(d) for d in ("forward", "reverse")}
        half = sum(rises.values()) / 4
        return in_every("directions", {d: each - half for d, each in rises.items()}, above(0))

    check_donors(verify, patching_pair, shared, holds)


@claim(
    "For most animals, the larger model's output vectors predict less and a copied state does more",
    quantity="the number of animals with both changes",
    source="§4",
    reported={"animals, of 18": 14},
)
def test_geometry_and_control_diverge(geometry_and_patching_pair, verify):
    def diverging(small, large):
        fall = small.geometry_r() - large.geometry_r()
        return count(fall, rise(small, large), at_least="most", what="diverge")

    check_donors(verify, geometry_and_patching_pair, diverging, holds)


@claim(
    "Size changes where a state controls the answer more than where the answer can be read",
    quantity="the change in control by a copied state, minus that in readability, both over depth",
    source="§5",
    reported={"0.286 minus 0.010": 0.276},
)
def test_control_changes_more_than_readout(readout_and_patching_pair, verify):
    lead = change(lambda model: model.donor_auc() - model.readout_auc())
    check_donors(verify, readout_and_patching_pair, lead, above(0))


@claim(
    "The answer follows the number whose state was copied in, and not just any number",
    quantity=f"{FOLLOWS}, minus the same for a third number's state",
    source="beside Table 5",
    ours=True,
)
def test_donor_beats_permuted(patching, verify):
    check(verify, patching, lambda model: model.donor_auc() - model.permuted_auc(), above(0))


@claim(
    "At every depth, copying in a third number's state leaves next to no trace of the first",
    quantity="the number of depths at which the answer follows it by under 0.05",
    source="§4, Table 5",
)
def test_permuted_is_near_zero_at_every_depth(patching, verify):
    def near_zero(model, last=0.0):
        names = (f"depth {depth:.3f}" for depth in model.depths)
        by_depth = dict(zip(names, model.permuted_by_depth(), strict=True))
        by_depth[max(by_depth)] += last
        return in_every("depths", by_depth, within(0.05))

    on_the_margin = placebo(lambda model: near_zero(model, last=0.05), [patching])
    verify(near_zero(patching), holds, placebo=on_the_margin)


@claim(
    "A copied state moves each animal's score far more towards its own than towards another's",
    quantity="the number of wrong pairings with under a quarter of the right one's effect",
    source="§4, Table 5",
)
def test_wrong_concepts_are_far_below(patching, verify):
    def far_below(model):
        quarter, wrong = model.matched_auc() / 4, model.wrong_concept_aucs()
        gaps = {f"shifted by {i}": quarter - auc for i, auc in enumerate(wrong, 1)}
        return in_every("wrong pairings", gaps, above(0))

    check(verify, patching, far_below, holds)


@claim(
    "The two prompts of a pair score the animals almost independently, so they can be told apart",
    quantity="the largest condition number of an animal's regression, to stay under 1.25",
    source="§4",
    reported={"a bound": 1.25},
)
def test_condition_numbers_stay_small(patching, verify):
    worst = patching.condition_numbers().max()
    detail, limits = (
        f"largest condition number {worst:.3f}",
        ("these animals", "these number pairs"),
    )
    verify(Fact(bool(worst < 1.25), worst, detail, limited_to=limits), holds)


@claim(
    "A copied state also takes over earlier in the larger model when every block is measured",
    quantity=f"{RISE}, at every block",
    source="beside §5's limit of five depths",
    ours=True,
)
def test_donor_auc_rises_on_full_curve(full_curve_pair, verify):
    check_donors(verify, full_curve_pair, rise, above(0))
