from paperclaims import above, below, claim, non_positive


@claim(
    "Scoring every digit does not recover the one-token association",
    source="§4, Figure 3",
    reported={"0.6B": (-0.050, -0.124, 0.027), "1.7B": (-0.048, -0.088, -0.008)},
)
def test_width_three_non_positive(sequence, verify):
    verify(sequence.sequence_r("width_3"), non_positive(0.085))


@claim(
    "Pooled over widths, the summed score has a negative association",
    source="§4, Figure 3",
    reported={"0.6B": -0.098, "1.7B": -0.162},
)
def test_pooled_sum_negative(sequence, verify):
    verify(sequence.sequence_r("pooled_sum"), below(0))


@claim(
    "Averaging per token turns the pooled association positive",
    source="§4, Figure 3",
    reported={"0.6B": 0.097, "1.7B": 0.233},
)
def test_per_token_mean_turns_positive(sequence, verify):
    verify(sequence.sequence_r("per_token_mean"), above(0))


@claim(
    "Controlling for width leaves no positive association",
    source="§4, Figure 3",
    reported={"0.6B": -0.049, "1.7B": -0.032},
)
def test_width_controlled_non_positive(sequence, verify):
    verify(sequence.sequence_r("width_controlled"), non_positive(0.085))


@claim("Differences between widths push the per-token association up", source="§4, Eq. 6")
def test_between_width_term_drives_sign(sequence, verify):
    verify(sequence.sequence_r("between_width"), above(0))
