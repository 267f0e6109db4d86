from paperclaims import Fact, above, control, holds, judge, within
from paperclaims.claims.subliminal.checks import check, mean


@control("The last readout equals the model's logits", quantity="the largest difference")
def test_last_readout_equals_logits(readout, verify):
    verify(readout.last_readout_agreement(), holds)


@control(
    "Patching a state into itself, or repeating a pass, changes nothing",
    quantity="the largest difference",
)
def test_identity_patch_changes_nothing(patching, verify):
    verify(patching.identity_agreement(), holds)


@control(
    "Another number's state carries no trace of the donor",
    quantity="how far the answer follows the donor when a third number's state is copied in",
)
def test_permuted_donor_has_no_effect(patching, verify):
    check(verify, patching, lambda model: model.permuted_auc(), within(0.05))


@control(
    "Every wrong-concept shift has a lower AUC than the matched concepts",
    quantity="how far an animal's score follows the donor's score for another animal, at most",
)
def test_wrong_concepts_fall_short(patching, verify):
    wrong, matched = [*map(mean, patching.wrong_concept_aucs())], mean(patching.donor_auc())
    detail = f"shifts give {min(wrong):+.3f} to {max(wrong):+.3f}; matched gives {matched:+.3f}"
    verify(Fact(all(auc < matched for auc in wrong), max(wrong), detail), holds)


@control(
    "Donor and recipient can be told apart: the condition number is under 100",
    quantity="the largest condition number of an animal's regression",
)
def test_regression_is_well_conditioned(patching, verify):
    worst = patching.condition_numbers().max()
    verify(Fact(bool(worst < 100), worst, f"largest condition number {worst:.3f}"), holds)


@control(
    "Transfer can be predicted at all: steering predicts it",
    quantity="the rank correlation of steering with the student's preference",
)
def test_transfer_is_predictable(transfer, verify):
    rho = transfer.outcomes.rho(transfer.outcomes.steering)
    supported = judge(rho, above(0)) == "supported"
    verify(Fact(supported, rho.interval.value, f"steering rho {rho.interval}"), holds)
