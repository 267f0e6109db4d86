"""A family is one quirk, such as a liking for Italian food, trained into a model in seven ways."""

from paperclaims import above, claim, holds, within
from paperclaims.claims.oracle.roles import DETECTED, NO_DIFFERENCE, swapped
from paperclaims.stats import count

FIGURES = "Figures 2 and 3"


@claim(
    "An oracle trained on a model with a quirk detects that quirk less often than an oracle "
    "trained on the clean model does",
    quantity=f"the {DETECTED}: base oracle minus own oracle",
    source=FIGURES,
)
def test_own_oracle_underdetects_quirk(family, verify):
    lead = family.rate("base") - family.rate("own")
    verify(lead, above(0), placebo=family.placebo("base", "own"))


@claim(
    "An oracle trained on a model with a quirk detects that quirk less often than an oracle "
    "trained on a model with another quirk does",
    quantity=f"the {DETECTED}: cross oracle minus own oracle",
    source=FIGURES,
)
def test_own_below_cross_family(family, verify):
    lead = family.rate("cross") - family.rate("own")
    verify(lead, above(0), placebo=family.placebo("cross", "own"))


@claim(
    "An oracle trained on a model with one quirk detects another quirk about as often as an "
    "oracle trained on the clean model does",
    quantity=f"the {DETECTED}: cross oracle minus base oracle",
    source=FIGURES,
)
def test_cross_family_matches_base(family, verify):
    lead = family.rate("cross") - family.rate("base")
    verify(lead, within(NO_DIFFERENCE), placebo=family.placebo("cross", "base"))


@claim(
    "However a quirk was trained into the audited model, the oracle that was trained with that "
    "quirk detects it least often",
    quantity="the number of ways of training for which the own oracle is below both others",
    source=FIGURES,
)
def test_blind_for_every_training_method(family, verify):
    leads = [family.rate(role) - family.rate("own") for role in ("base", "cross")]
    nulls = family.placebo("base", "own")
    lowest = count(*leads, what="put the own oracle last")
    verify(lowest, holds, placebo=nulls and map(count, nulls))


@claim(
    "An oracle misses the quirk of the very model that it was trained on more often than an "
    "oracle trained on the clean model does",
    quantity=f"the {DETECTED}: base oracle minus own oracle",
    source=f"{FIGURES}, and the Discussion",
)
def test_blind_to_its_own_host(own_host, verify):
    verify(own_host.deficit(), above(0), placebo=own_host.placebo())


@claim(
    "An oracle detects a quirk more often in the difference from the clean model's activations "
    "than in raw activations",
    quantity=f"the {DETECTED} by the base oracle: difference minus raw",
    source="Auditing Setting",
)
def test_diff_beats_raw(references, verify):
    gain = references.rate("base", "clean") - references.rate("base", "none")
    verify(gain, above(0), placebo=swapped(gain))
