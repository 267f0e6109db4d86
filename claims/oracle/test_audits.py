"""Claims about the oracles and audits that a suite of your own lists."""

from paperclaims import above, claim


@claim(
    "The oracle answers held-out questions better with real activations than without", source="Ours"
)
def test_oracle_beats_shuffled(oracle_task, verify):
    verify(oracle_task.gain(), above(0))


@claim(
    "The oracle names the quirk more often for the audited model than for a clean one",
    source="Ours",
)
def test_oracle_sees_the_quirk(audit, verify):
    verify(audit.above_false_positives(), above(0))
