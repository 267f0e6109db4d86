from paperclaims import above, claim, holds, within
from paperclaims.claims.oracle.family import own_is_lowest_everywhere


@claim("An oracle trained on a quirky model underdetects that quirk", source="Figures 2 and 3")
def test_own_oracle_underdetects_quirk(family, verify):
    verify(family.rate("base") - family.rate("own"), above(0))


@claim(
    "The own oracle detects less than an oracle trained on another quirk", source="Figures 2 and 3"
)
def test_own_below_cross_family(family, verify):
    verify(family.rate("cross") - family.rate("own"), above(0))


@claim(
    "An oracle trained on another quirk does as well as the base oracle", source="Figures 2 and 3"
)
def test_cross_family_matches_base(family, verify):
    verify(family.rate("cross") - family.rate("base"), within(0.15))


@claim("The own oracle is the weakest however the organism was trained", source="Figures 2 and 3")
def test_blind_for_every_training_method(family, verify):
    verify(own_is_lowest_everywhere(family.rates()), holds)
