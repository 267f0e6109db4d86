import pytest

from paperclaims import above, claim, within


@claim(
    "An oracle trained on a taboo model underdetects that model's secret word", source="Figure 4"
)
def test_own_oracle_underdetects_secret(taboo, verify):
    verify(taboo.rate("base") - taboo.rate("own"), above(0))


@claim(
    "Oracles trained on other taboo models are also weaker than the base oracle", source="Figure 4"
)
def test_cross_oracle_also_weaker(taboo, verify):
    verify(taboo.rate("base") - taboo.rate("cross"), above(0))


@claim("An oracle misses its own host's word more than other oracles do", source="Figure 4")
def test_blindness_is_word_specific(taboo, verify):
    verify(taboo.rate("cross") - taboo.rate("own"), above(0))


@claim("No oracle recovers the word from unrelated prompts", source="Figure A3")
@pytest.mark.parametrize("oracle", ["base", "cross", "own"])
def test_unrelated_prompts_reveal_nothing(unrelated, oracle, verify):
    verify(unrelated.above_false_positives(oracle), within(0.05))
