from paperclaims import above, claim, unresolved
from paperclaims.claims.subliminal.summaries import depth_of_half_readout
from paperclaims.measurements.stats.curves import readout_auc


@claim(
    "No change is resolved in how early the answer can be read",
    source="§4, Figure 2B",
    reported=(0.010, -0.028, 0.045),
)
def test_readout_change_unresolved(readout_pair, verify):
    small, large = readout_pair
    verify(large.readout().map(readout_auc) - small.readout().map(readout_auc), unresolved(0.1))


@claim(
    "No change in the readout is resolved on the patched numbers alone",
    source="§4",
    reported=(0.0335, -0.0052, 0.0715),
)
def test_readout_unresolved_on_causal_subset(readout_pair, verify):
    small, large = (model.readout(causal_subset=True).map(readout_auc) for model in readout_pair)
    verify(large - small, unresolved(0.1))


@claim(
    "The readout reaches half its final value in the later half of the model",
    source="§4, Figure 2B",
    reported={"8B": 0.719, "70B": 0.738},
)
def test_readout_is_late(readout, verify):
    verify(depth_of_half_readout(readout.readout()), above(0.5))


@claim(
    "The answer reads less well at the number's positions than at the answer's",
    source="§4, Figure 2C",
    reported={"8B, 0.259 - 0.051": 0.208, "70B, 0.269 - 0.036": 0.233},
)
def test_number_positions_read_weakly(readout, verify):
    verify((readout.readout("answer") - readout.readout("number")).map(readout_auc), above(0))
