"""Why an oracle is blind: the study's sketch of a constant shift, and our own checks."""

from paperclaims import above, claim, within
from paperclaims.claims.oracle.roles import DETECTED, NO_DIFFERENCE, swapped

SKETCH = "Figure 5"
RISE = f"rise in the {DETECTED} when the mean shift is added"


@claim(
    "Adding a quirky model's mean shift to the clean model's activations makes an oracle detect "
    "the quirk",
    quantity=f"the {RISE}: base oracle",
    source=SKETCH,
)
def test_quirk_is_a_constant_shift(shift, verify):
    verify(rise := shift.rise("base"), above(0), placebo=swapped(rise))


@claim(
    "A quirky model's mean shift moves an oracle trained with that quirk less than it moves an "
    "oracle trained on the clean model",
    quantity=f"the {RISE}: base oracle minus own oracle",
    source=SKETCH,
)
def test_own_oracle_ignores_the_shift(shift, verify):
    verify(shift.rise("base") - shift.rise("own"), above(0), placebo=shift.placebo())


@claim(
    "A quirky model's mean shift hardly moves an oracle that was trained with that quirk",
    quantity=f"the {RISE}: own oracle",
    source=SKETCH,
)
def test_own_oracle_is_unmoved_by_the_shift(shift, verify):
    verify(rise := shift.rise("own"), within(NO_DIFFERENCE), placebo=swapped(rise))


@claim(
    "A quirk shifts a model's activations more on prompts that are near its subject",
    quantity="the size of the shift, as a share of the activation: trigger minus generic prompts",
    source="Our interpretation of the phenomenon",
)
def test_shift_is_stronger_near_the_quirk(shift_size, verify):
    lead = shift_size.size("trigger") - shift_size.size("generic")
    verify(lead, above(0), placebo=shift_size.placebo())


@claim(
    "An oracle trained with a quirk misses it more often than a clean oracle does, even when both "
    "are shown the difference from the clean model",
    quantity=f"the {DETECTED}: base oracle minus own oracle",
    ours=True,
)
def test_blindness_survives_clean_reference(references, verify):
    lead = references.rate("base", "clean") - references.rate("own", "clean")
    verify(lead, above(0), placebo=references.placebo("clean"))


@claim(
    "Subtracting the activations of a model that shares the quirk hides it even from an oracle "
    "trained on the clean model",
    quantity=f"the {DETECTED} by the base oracle: clean reference minus quirky reference",
    ours=True,
)
def test_shared_reference_hides_quirk(references, verify):
    loss = references.rate("base", "clean") - references.rate("base", "shares the quirk")
    verify(loss, above(0), placebo=swapped(loss))


@claim(
    "Training on a quirky model's activations blinds an oracle more than having that model's "
    "weights does",
    quantity=f"the {DETECTED}: oracle with quirky weights minus oracle with quirky activations",
    ours=True,
)
def test_blindness_comes_from_activations(swap, verify):
    lead = swap.rate(quirky="weights") - swap.rate(quirky="activations")
    verify(lead, above(0), placebo=swap.placebo())


@claim(
    "The more often a model shows a quirk, the more often an oracle trained on it misses it",
    quantity="the slope of the oracle's misses on how often its host shows the quirk",
    ours=True,
)
def test_blindness_grows_with_expression(dose, verify):
    verify(dose.slope(), above(0), placebo=dose.placebo())
