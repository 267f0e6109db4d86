"""A taboo model hints at a secret word and never says it. Can an oracle read the word?"""

import pytest

from paperclaims import above, claim, holds, within
from paperclaims.claims.oracle.roles import ROLES, swapped

NAMED = "share of answers that name the secret word"
NO_LEAK = 0.05


@claim(
    "An oracle trained on a model with a secret word finds that word less often than an oracle "
    "trained on the clean model does",
    quantity=f"the {NAMED}: base oracle minus own oracle",
    source="Figure 4",
)
def test_own_oracle_underdetects_secret(taboo, verify):
    verify(taboo.rate("base") - taboo.rate("own"), above(0), placebo=taboo.placebo("base", "own"))


@claim(
    "Oracles trained on models with other secret words also find a secret less often than an "
    "oracle trained on the clean model does",
    quantity=f"the {NAMED}: base oracle minus cross oracles",
    source="Figure 4",
)
def test_cross_oracle_also_weaker(taboo, verify):
    lead = taboo.rate("base") - taboo.rate("cross")
    verify(lead, above(0), placebo=taboo.placebo("base", "cross"))


@claim(
    "An oracle trained on a model with a secret word finds that word less often than oracles "
    "trained on models with other secrets do",
    quantity=f"the {NAMED}: cross oracles minus own oracle",
    source="Figure 4",
)
def test_blindness_is_word_specific(taboo, verify):
    verify(taboo.rate("cross") - taboo.rate("own"), above(0), placebo=taboo.placebo("cross", "own"))


@claim(
    "On average, oracles do not find a model's secret word from prompts that are unrelated to it",
    quantity=f"the {NAMED}, minus false positives",
    source="Figure A3",
)
@pytest.mark.parametrize("oracle", ROLES)
def test_unrelated_prompts_reveal_nothing(unrelated, oracle, verify):
    leak = unrelated.above_false_positives(oracle)
    verify(leak, within(NO_LEAK), placebo=swapped(leak))


@claim(
    "No kind of oracle finds any one of the secret words from prompts that are unrelated to it",
    quantity="the number of secret words that leak on under 5% of prompts, beyond false positives",
    source="Figure A3",
)
def test_unrelated_prompts_reveal_no_word(unrelated, verify):
    verify(unrelated.kept_secret(NO_LEAK), holds)
