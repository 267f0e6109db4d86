from paperclaims import above, claim


@claim("An organism's mean shift, added to clean activations, shows its quirk", source="Figure 5")
def test_quirk_is_a_constant_shift(shift, verify):
    verify(shift.rise("base"), above(0))


@claim("That shift moves the own oracle less than the base oracle", source="Figure 5")
def test_own_oracle_ignores_the_shift(shift, verify):
    verify(shift.rise("base") - shift.rise("own"), above(0))


@claim("The own oracle underdetects even when both diff against the clean model", source="Ours")
def test_blindness_survives_clean_reference(references, verify):
    verify(references.rate("base", "clean") - references.rate("own", "clean"), above(0))


@claim("A reference that shares the quirk hides it from the base oracle too", source="Ours")
def test_shared_reference_hides_quirk(references, verify):
    verify(references.rate("base", "clean") - references.rate("base", "shares the quirk"), above(0))


@claim("Training on the organism's activations blinds more than its weights do", source="Ours")
def test_blindness_comes_from_activations(swap, verify):
    verify(swap.rate(quirky="weights") - swap.rate(quirky="activations"), above(0))


@claim("The more a host shows the quirk, the more its oracle misses", source="Ours")
def test_blindness_grows_with_expression(dose, verify):
    verify(dose.slope(), above(0))
