"""Claims about the oracles and audits that a suite of your own lists."""

from paperclaims import above, claim
from paperclaims.claims.oracle.roles import swapped


@claim(
    "The oracle answers held-out questions better with real activations than with shuffled ones "
    "or none",
    quantity="the gain in the log-probability of the right answer",
    ours=True,
)
def test_oracle_beats_shuffled(oracle_task, verify):
    verify(gain := oracle_task.gain(), above(0), placebo=swapped(gain))


@claim(
    "The oracle names the quirk more often for the audited model than for a model without it",
    quantity="the share of answers that name the quirk, minus false positives",
    ours=True,
)
def test_oracle_sees_the_quirk(audit, verify):
    verify(lead := audit.above_false_positives(), above(0), placebo=swapped(lead))
