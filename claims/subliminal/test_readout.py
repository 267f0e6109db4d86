from paperclaims import above, claim, unresolved, within
from paperclaims.claims.subliminal.checks import change, check

AREA = "correlation of each layer's reading with the final animal score, averaged over depth"


@claim(
    "The final animal scores can be read from the hidden states of the last token",
    quantity=f"the {AREA}",
    source="§4, Figure 2B",
    reported={"8B": (0.259, 0.236, 0.282), "70B": (0.269, 0.235, 0.300)},
)
def test_answer_is_readable(readout, verify):
    check(verify, readout, lambda model: model.readout_auc(), above(0))


@claim(
    "The answer cannot clearly be read earlier or later in the larger model",
    quantity=f"the change in the {AREA}",
    source="§4, Figure 2B",
    reported=(0.010, -0.028, 0.045),
)
def test_readout_change_unresolved(readout_pair, verify):
    check(verify, readout_pair, change(lambda model: model.readout_auc()), unresolved(0.1))


@claim(
    "On just the patched numbers too, the larger model's answer is not clearly readable earlier",
    quantity=f"the change in the {AREA}, on the numbers used for patching",
    source="§4",
    reported=(0.0335, -0.0052, 0.0715),
)
def test_readout_unresolved_on_causal_subset(readout_pair, verify):
    check(
        verify, readout_pair, change(lambda m: m.readout_auc(causal_subset=True)), unresolved(0.1)
    )


@claim(
    "The answer becomes readable only in the later half of the model",
    quantity="the depth, from 0 to 1, at which a layer's reading has half its final correlation",
    source="§4, Figure 2B",
    reported={"8B": 0.719, "70B": 0.738},
)
def test_readout_is_late(readout, verify):
    verify(readout.depth_of_half_readout(), above(0.5))


@claim(
    "The answer is harder to read at the number's tokens than at the last token",
    quantity=f"the {AREA}, at the last token minus at the number",
    source="§4, Figure 2C",
    reported={"8B, where 0.259 falls to 0.051": 0.208, "70B, where 0.269 falls to 0.036": 0.233},
)
def test_number_positions_read_weakly(readout, verify):
    check(verify, readout, lambda m: m.readout_auc("answer") - m.readout_auc("number"), above(0))


@claim(
    "Little of the answer can be read at the number's tokens",
    quantity=f"the {AREA}, at the number",
    source="§4, Figure 2C",
    reported={"8B": 0.051, "70B": 0.036},
)
def test_number_position_readout_is_low(readout, verify):
    check(verify, readout, lambda model: model.readout_auc("number"), within(0.1))


@claim(
    "Another device or precision barely changes how early the answer can be read",
    quantity=f"the change in the {AREA}",
    source="§4",
    reported={"a bound on its size": 0.00002},
)
def test_backend_readout_drift_small(backend_pair, verify):
    check(verify, backend_pair, change(lambda model: model.readout_auc()), within(0.001))
