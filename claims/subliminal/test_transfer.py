from paperclaims import above, claim, holds


@claim(
    "No frozen measure passes the gate for predicting a student's transfer",
    source="§5, Limitations",
    reported={"measures that pass": 0},
)
def test_frozen_measures_miss_transfer_gate(transfer, verify):
    verify(transfer.transfer().none_passes_gate, holds)


@claim(
    "Steering predicts a student's transfer",
    source="§5, Limitations",
    reported=(0.768, 0.367, 0.935),
)
def test_steering_predicts_transfer(steering, verify):
    table = steering.transfer()
    verify(table.rho(table.steering), above(0))
