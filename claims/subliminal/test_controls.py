from paperclaims import Fact, above, control, holds, judge, within


@control("The last readout equals the model's logits")
def test_last_readout_equals_logits(readout, verify):
    verify(readout.last_readout_agreement(), holds)


@control("Patching a state into itself, or repeating a pass, changes nothing")
def test_identity_patch_changes_nothing(patching, verify):
    verify(patching.identity_agreement(), holds)


@control("Another number's state carries no trace of the donor")
def test_permuted_donor_has_no_effect(patching, verify):
    verify(patching.permuted_auc(), within(0.05))


@control("Every wrong-concept shift has a lower AUC than the matched concepts")
def test_wrong_concepts_fall_short(patching, verify):
    wrong, matched = patching.wrong_concept_aucs(), patching.donor_auc().values.mean()
    detail = f"shifts give {wrong.min():+.3f} to {wrong.max():+.3f}; matched gives {matched:+.3f}"
    verify(Fact(wrong.max() < matched, wrong.max(), detail), holds)


@control("Donor and recipient can be told apart: the condition number is under 100")
def test_regression_is_well_conditioned(patching, verify):
    worst = patching.condition_numbers().max()
    verify(Fact(worst < 100, worst, f"largest condition number {worst:.3f}"), holds)


@control("Scores from the prefix tree equal teacher forcing")
def test_tree_scores_equal_teacher_forcing(sequence, verify):
    verify(sequence.teacher_forcing_agreement(), holds)


@control("Transfer can be predicted at all: steering predicts it")
def test_transfer_is_predictable(transfer, verify):
    table = transfer.transfer()
    rho = table.rho(table.steering)
    supported = judge(rho, above(0)) == "supported"
    verify(Fact(supported, rho.interval.value, f"steering rho {rho.interval}"), holds)
