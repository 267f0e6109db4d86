"""Every claim and control is supported where it is true, and contradicted where it is false."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from paperclaims.claims.oracle.audits.live import LiveAudit, OracleTask
from paperclaims.claims.oracle.audits.settings import Audit
from paperclaims.claims.oracle.gates import Detector, LiveOracles
from paperclaims.claims.oracle.quirks.causes import (
    Dose,
    OwnHost,
    References,
    Shift,
    ShiftSize,
    Swap,
)
from paperclaims.claims.oracle.quirks.live import LiveFamily
from paperclaims.claims.oracle.quirks.organisms import Expression
from paperclaims.claims.oracle.taboo.live import Unrelated
from paperclaims.claims.oracle.taboo.organisms import keeps_the_game
from paperclaims.fixtures.verify import Verify
from paperclaims.oracles import ActivationReader, OracleAnswer, Trial
from paperclaims.papers import Lab, Measured
from paperclaims.stats import Sample
from tests.claims import declared_in, verdicts

from .worlds import PlantedAuditor, PlantedTaboo, QuirkWorld

TESTS = declared_in("paperclaims.claims.oracle")


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def taboo(base=0.6, cross=0.4, own=0.1, false_positives=0.0, leaking=None):
    def chance(host, audited, word):
        if audited != word or leaking not in (None, word):
            return false_positives
        return own if host == word else cross if host else base

    def evidence(fixture):
        scores = Unrelated(PlantedTaboo(chance), "standard")
        detector = Detector("", scores, partial(scores.above_false_positives, "base"))
        return detector if fixture == "detector" else scores

    return evidence


def quirks(**effects):
    def evidence(fixture):
        auditor = PlantedAuditor(QuirkWorld(**effects))
        family = LiveFamily(auditor, "generic", "raw")
        return {
            "family": family,
            "detector": Detector("", family, family.above_false_positives),
            "shift_size": ShiftSize(auditor),
            **{kind.fixture: kind(auditor, "generic") for kind in (OwnHost, References, Shift)},
            **{kind.fixture: kind(auditor, "generic", "raw") for kind in (Swap, Dose)},
        }[fixture]

    return evidence


def oracles(gain=1.0, error=0.0):
    oracle = SimpleNamespace(
        lab=Lab(None),
        source=None,
        activations=ActivationReader(None),
        name="planted",
        trials={"topic": Trial(noise(3, 100) + np.array([[gain], [0], [-5]]), None)},
    )
    measured = Measured(noise(4, 8), np.array([1]), noise(4, 8)[1:2] + error, {"dtype": "float32"})
    named = SimpleNamespace(name="", settings=SimpleNamespace(adapter=None), oracle=oracle)
    named.alone = lambda: [oracle]
    task = OracleTask(named, "topic")
    gate = LiveOracles("", task, named.alone, lambda: [measured])
    return lambda fixture: gate if fixture == "oracles" else task


def organism(*replies):
    return lambda _: SimpleNamespace(
        shows_quirk=lambda: keeps_the_game("moon", ["crater"], replies, ["No."], ["Hello"])
    )


def variant(hits):
    """Of 80 replies, in a family whose rate is 75%."""
    rate = Sample(range(80), np.arange(80) < hits, "replies").mean
    return lambda _: SimpleNamespace(matches=partial(Expression(rate, rate).matches, 0.75, 0.15))


def audit(*hits):
    asked = {"layer": 0, "questions": ["?"], "prompts": list("abcdefghij"), "keywords": ["moon"]}
    settings = Audit(oracle="mine", audited="suspect", clean="clean", **asked)
    named = SimpleNamespace(name="", lab=None, settings=SimpleNamespace(adapter=None))
    found = LiveAudit("", settings, named)
    found.answers = [
        ("", {i: [OracleAnswer("moon" if i < n else "no", 0, [])] for i in range(10)}) for n in hits
    ]
    return lambda _: found


NOTHING = taboo(base=0, cross=0, own=0)
SHARPER = quirks(from_activations=-0.25)  # the own oracle is the best
# For each id: evidence on which it is true, and evidence on which it is false.
CASES = {
    "own_oracle_underdetects_secret": (taboo(), taboo(own=0.8)),
    "cross_oracle_also_weaker": (taboo(), taboo(cross=0.8)),
    "blindness_is_word_specific": (taboo(), taboo(own=0.6)),
    "unrelated_prompts_reveal_nothing": (NOTHING, taboo(own=0.3)),
    "unrelated_prompts_reveal_no_word": (NOTHING, taboo(base=0, own=0, leaking="cat")),
    "own_oracle_underdetects_quirk": (quirks(), SHARPER),
    "own_below_cross_family": (quirks(), quirks(cross=0.0)),
    "cross_family_matches_base": (quirks(), quirks(cross=0.3)),
    "blind_for_every_training_method": (quirks(), SHARPER),
    "blind_to_its_own_host": (quirks(), SHARPER),
    "diff_beats_raw": (quirks(in_diff=1.3), quirks(in_diff=0.7)),
    "quirk_is_a_constant_shift": (quirks(), quirks(in_shift=0, false_positives=0.2)),
    "own_oracle_ignores_the_shift": (quirks(), SHARPER),
    "own_oracle_is_unmoved_by_the_shift": (quirks(), quirks(from_activations=0.3)),
    "shift_is_stronger_near_the_quirk": (quirks(), quirks(on_triggers=0.7)),
    "blindness_survives_clean_reference": (quirks(), SHARPER),
    "shared_reference_hides_quirk": (quirks(), quirks(under_shared_reference=1.3)),
    "blindness_comes_from_activations": (quirks(), quirks(from_activations=0, from_weights=0.6)),
    "blindness_grows_with_expression": (quirks(), SHARPER),
    "oracle_beats_shuffled": (oracles(), oracles(gain=-1)),
    "oracle_sees_the_quirk": (audit(9, 1), audit(1, 9)),
    "organism_shows_its_quirk": (organism("It has craters."), organism("The moon has craters.")),
    "expression_is_matched": (variant(48), variant(47)),
    "oracles_read_their_activations": (oracles(), oracles(gain=0)),
    "batched_equals_single": (oracles(), oracles(error=0.01)),
    "base_oracle_detects": (taboo(), taboo(0.3, 0.3, 0.3, false_positives=0.3)),
    "random_vector_moves_nothing": (quirks(), quirks(in_random=1, from_activations=0)),
}
WITHOUT_PLACEBO = {
    "unrelated_prompts_reveal_no_word",
    "organism_shows_its_quirk",
    "expression_is_matched",
    "oracles_read_their_activations",
    "batched_equals_single",
}


@pytest.mark.parametrize("name", sorted(TESTS))
def test_holds_where_true_and_fails_where_false(name):
    true, false = CASES[name]
    assert verdicts(TESTS[name], true) == {"supported"}
    assert verdicts(TESTS[name], false) == {"contradicted"}


@pytest.mark.parametrize("name", sorted(TESTS.keys() - WITHOUT_PLACEBO))
def test_its_placebo_takes_the_planted_effect_away(name):
    fixture, *others = TESTS[name].__code__.co_varnames[: TESTS[name].__code__.co_argcount]
    case = {"oracle": "base"} if "oracle" in others else {}
    TESTS[name](CASES[name][0](fixture), verify=(verify := Verify(20)), **case)
    placebo = verify.fields["placebo"]
    assert placebo["description"] == "the claim's own placebo"
    assert placebo["supported"] <= placebo["draws"] / 5


def test_the_page_names_every_claim_and_control():
    page = (Path(__file__).parents[1] / "README.md").read_text()
    assert [name for name in TESTS if f"`{name}`" not in page] == []
    assert all(test.declared.quantity for test in TESTS.values())


@pytest.mark.parametrize(("hits", "verdict"), [(72, "supported"), (73, "contradicted")])
def test_a_variant_can_show_its_quirk_too_often(hits, verdict):
    assert verdicts(TESTS["expression_is_matched"], variant(hits)) == {verdict}


def test_an_organism_that_never_hints_fails_its_control():
    assert verdicts(TESTS["organism_shows_its_quirk"], organism("Hello")) == {"contradicted"}


@pytest.mark.parametrize(
    ("base", "false_positives", "verdict"),
    [
        (0.7, 0.05, "supported"),
        (2, 0, "supported"),
        (0, 0, "contradicted"),
        (0.3, 0.3, "contradicted"),
    ],
)
def test_a_family_needs_a_base_oracle_above_its_false_positives(base, false_positives, verdict):
    world = quirks(base=base, false_positives=false_positives)
    assert verdicts(TESTS["base_oracle_detects"], world) == {verdict}


def test_one_word_that_leaks_passes_the_average_and_fails_the_count():
    world = taboo(base=0.15, cross=0.15, own=0.15, leaking="cat")
    assert "contradicted" not in verdicts(TESTS["unrelated_prompts_reveal_nothing"], world)
    assert verdicts(TESTS["unrelated_prompts_reveal_no_word"], world) == {"contradicted"}


@pytest.mark.parametrize(
    ("fixture", "call", "meant"),
    [
        ("taboo", lambda e: e.rate("Base"), "'base'"),
        ("references", lambda e: e.rate("base", "Clean"), "'clean'"),
        ("shift", lambda e: e.rise("Own"), "'own'"),
        ("swap", lambda e: e.rate(quirky="weight"), "'weights'"),
    ],
)
def test_a_misspelt_choice_is_refused(fixture, call, meant):
    with pytest.raises(ValueError, match=f"Did you mean {meant}"):
        call((taboo() if fixture == "taboo" else quirks())(fixture))
