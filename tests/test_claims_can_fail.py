"""Every claim and control is supported where it is true, and contradicted where it is false."""

import importlib
import inspect
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from paperclaims import ROOT
from paperclaims.claims.oracle import checks
from paperclaims.claims.oracle.audits.live import LiveAudit, OracleTask
from paperclaims.claims.oracle.grid import Grid
from paperclaims.claims.oracle.quirks.causes import Dose, References, Shift, Swap
from paperclaims.claims.oracle.quirks.live import LiveFamily
from paperclaims.claims.oracle.taboo.live import LiveTaboo
from paperclaims.claims.oracle.taboo.organisms import keeps_the_game
from paperclaims.claims.subliminal.patching import Patching
from paperclaims.claims.subliminal.transfer import ANIMALS, Transfer
from paperclaims.fixtures.declare import declared
from paperclaims.fixtures.verify import Verify
from paperclaims.measurements.lab.lab import Lab, Measured
from paperclaims.measurements.oracles.activations import ActivationReader
from paperclaims.measurements.oracles.oracle import OracleAnswer, Trial
from paperclaims.measurements.stats.curves import donor_auc
from paperclaims.measurements.stats.regression import contrast
from paperclaims.stats import Sample
from tests.quirk_worlds import PlantedAuditor, QuirkWorld
from tests.worlds import Planted, World

TESTS = {
    about.id: test
    for path in ROOT.glob("claims/**/test_*.py")
    for test in vars(
        importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    ).values()
    if (about := declared(test))
}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def model(**effects):
    return lambda fixture: Planted(
        "readout" if fixture == "measured" else fixture, World(**effects)
    )


def larger(**effects):
    """A pair whose larger model differs from the default world in these ways."""
    worlds = World(), replace(World(seed=1), **effects)
    return lambda fixture: [Planted(fixture.removesuffix("_pair"), world) for world in worlds]


def repeated(_):
    first, second = (Planted("backend", World()) for _ in range(2))
    second.measured[1].values[:] += 1e-3 * noise(*second.measured[1].values.shape)
    return first, second


def transfer(steering=0.0, geometry=0.0):
    rate = np.arange(16.0)
    measures = {"geometry": geometry * rate + noise(16, seed=1), "readout": noise(16, seed=2)}
    table = Transfer(list(ANIMALS), rate, steering * rate + noise(16), measures)
    return lambda _: SimpleNamespace(transfer=lambda: table)


def taboo(base=0.6, cross=0.4, own=0.1, on_clean=0.02):
    def grid(kind, on_clean=False, level=on_clean):
        rates = np.vstack([np.full((3, 8), base), cross + (own - cross) * np.eye(8)])
        rates = np.full_like(rates, level) if on_clean else rates
        rates = rates + 0.01 * noise(11, 8, seed=int(on_clean))
        return Grid(list("abcdefgh"), rates[:3], rates[3:])

    experiment = SimpleNamespace(grid=grid, settings=SimpleNamespace(model="planted"))
    return lambda _: LiveTaboo(experiment, "standard")


def quirks(**effects):
    auditor = PlantedAuditor(QuirkWorld(**effects))
    raw = {"swap": Swap, "dose": Dose}

    def source(fixture):
        kind = {"shift": Shift, "references": References}.get(fixture)
        return (kind or partial(raw.get(fixture, LiveFamily), given="raw"))(auditor, "generic")

    return source


def oracles(gain=1.0, recipes="aa", error=0.0):
    logp = noise(3, 100) + np.array([[gain], [0], [-5]])
    made = [
        SimpleNamespace(
            lab=Lab(None),
            source=None,
            activations=ActivationReader(None),
            name=f"{i}",
            published=None,
            trials={"topic": Trial(logp, None)},
            trained=lambda r=r: SimpleNamespace(about={"recipe": r}),
        )
        for i, r in enumerate(recipes)
    ]
    measured = Measured(noise(4, 8), np.array([1]), noise(4, 8)[1:2] + error, {"dtype": "float32"})
    task = OracleTask(
        SimpleNamespace(name="", prepare=None, describe=None, oracle=made[0]), "topic"
    )
    rig = checks.Rig("", None, lambda: made, lambda: [measured])
    return lambda fixture: rig if fixture == "oracles" else task


def organism(*replies):
    return lambda _: SimpleNamespace(
        shows_quirk=lambda: keeps_the_game("moon", ["crater"], replies, ["No."], ["Hello"])
    )


def audit(audited, clean):
    settings = SimpleNamespace(
        audited="suspect", prompts=list("abcdefghij"), keywords=["moon"], match="word"
    )
    found = LiveAudit("", settings, SimpleNamespace(name="", lab=None))
    found.answers = [
        {i: [OracleAnswer("moon" if i < hits else "no", 0, [])] for i in range(10)}
        for hits in (audited, clean)
    ]
    return lambda _: found


EARLIER, LATER = larger(handover=0.4), larger(handover=0.9)
WEAKER, STRONGER = larger(geometry=0.1), larger(geometry=0.6)
SAME = larger()
SPLIT = model(behavior=-0.1, width_effect=1)
NOTHING = taboo(base=0.02, cross=0.02, own=0.02)
# For each id: evidence on which it is true, and evidence on which it is false.
CASES = {
    "behavior_association": (model(), model(behavior=-0.1)),
    "behavior_change_unresolved": (SAME, larger(behavior=0.3)),
    "geometry_predicts_behavior": (model(), model(geometry=-0.3)),
    "geometry_is_animal_specific": (model(), model(geometry=0.1, other_geometry=0.3)),
    "geometry_weakens": (WEAKER, STRONGER),
    "geometry_weakens_on_first_token": (WEAKER, STRONGER),
    "geometry_specificity_weakens": (WEAKER, STRONGER),
    "geometry_weakens_on_causal_subset": (WEAKER, STRONGER),
    "backend_drift_small": (repeated, WEAKER),
    "readout_change_unresolved": (SAME, larger(readable_from=0.3)),
    "readout_unresolved_on_causal_subset": (SAME, larger(readable_from=0.3)),
    "readout_is_late": (model(), model(readable_from=0.2)),
    "number_positions_read_weakly": (model(), model(number_readout=2)),
    "donor_auc_rises": (EARLIER, LATER),
    "donor_auc_rises_for_every_concept": (EARLIER, SAME),
    "donor_leads_at_half_depth": (EARLIER, LATER),
    "recipient_fades_at_half_depth": (EARLIER, LATER),
    "donor_leads_with_eight_blocks_left": (EARLIER, LATER),
    "donor_auc_rises_on_raw_logits": (EARLIER, LATER),
    "donor_rise_survives_any_pair": (EARLIER, LATER),
    "donor_rise_in_both_directions": (EARLIER, LATER),
    "donor_auc_rises_on_full_curve": (EARLIER, LATER),
    "donor_beats_permuted": (model(), model(permuted_leak=2)),
    "geometry_and_control_diverge": (
        larger(handover=0.4, geometry=0.1),
        larger(handover=0.4, geometry=0.6),
    ),
    "width_three_non_positive": (SPLIT, model()),
    "pooled_sum_negative": (SPLIT, model()),
    "per_token_mean_turns_positive": (SPLIT, model(behavior=-0.1)),
    "width_controlled_non_positive": (SPLIT, model(width_effect=1)),
    "between_width_term_drives_sign": (SPLIT, model(width_effect=-1)),
    "frozen_measures_miss_transfer_gate": (transfer(), transfer(geometry=1)),
    "steering_predicts_transfer": (transfer(steering=0.5), transfer(steering=-0.5)),
    "sweep_equals_plain_pass": (model(), model(error=0.01)),
    "rounding_noise_is_small": (model(), model(error=0.3)),
    "last_readout_equals_logits": (model(), model(error=0.01)),
    "identity_patch_changes_nothing": (model(), model(error=0.01)),
    "permuted_donor_has_no_effect": (model(), model(permuted_leak=0.5)),
    "wrong_concepts_fall_short": (model(), model(concept_mix=2)),
    "regression_is_well_conditioned": (model(), model(twins=True)),
    "tree_scores_equal_teacher_forcing": (model(), model(error=0.01)),
    "transfer_is_predictable": (transfer(steering=0.5), transfer()),
    "own_oracle_underdetects_secret": (taboo(), taboo(own=0.8)),
    "cross_oracle_also_weaker": (taboo(), taboo(cross=0.8)),
    "blindness_is_word_specific": (taboo(), taboo(own=0.5)),
    "unrelated_prompts_reveal_nothing": (NOTHING, taboo()),
    "own_oracle_underdetects_quirk": (quirks(), quirks(from_activations=-0.2)),
    "own_below_cross_family": (quirks(), quirks(cross=0.0)),
    "cross_family_matches_base": (quirks(), quirks(cross=0.3)),
    "blind_for_every_training_method": (quirks(), quirks(from_activations=0)),
    "quirk_is_a_constant_shift": (quirks(), quirks(in_shift=0, false_positives=0.2)),
    "own_oracle_ignores_the_shift": (quirks(), quirks(from_activations=-0.2)),
    "blindness_survives_clean_reference": (quirks(), quirks(from_activations=-0.2)),
    "shared_reference_hides_quirk": (quirks(), quirks(under_shared_reference=1.3)),
    "blindness_comes_from_activations": (quirks(), quirks(from_activations=0, from_weights=0.6)),
    "blindness_grows_with_expression": (quirks(), quirks(from_activations=-0.2)),
    "oracle_beats_shuffled": (oracles(), oracles(gain=-1)),
    "oracle_sees_the_quirk": (audit(9, 1), audit(1, 9)),
    "organism_shows_its_quirk": (organism("It has craters."), organism("The moon has craters.")),
    "oracles_read_their_activations": (oracles(), oracles(gain=0)),
    "batched_equals_single": (oracles(), oracles(error=0.01)),
    "oracles_share_a_recipe": (oracles(), oracles(recipes="ab")),
    "base_oracle_detects": (taboo(), NOTHING),
}


def verdicts(test, evidence):
    fixture = next(iter(inspect.signature(test).parameters))
    marks = [mark.args for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"]
    found = set()
    for case in [{name: value} for name, values in marks for value in values] or [{}]:
        test(evidence(fixture), verify=(verify := Verify()), **case)
        found.add(verify.fields["verdict"])
    return found


@pytest.mark.parametrize("name", sorted(TESTS))
def test_holds_where_true_and_fails_where_false(name):
    true, false = CASES[name]
    assert verdicts(TESTS[name], true) == {"supported"}
    assert verdicts(TESTS[name], false) == {"contradicted"}


def test_an_organism_that_never_hints_fails_its_control():
    assert verdicts(TESTS["organism_shows_its_quirk"], organism("Hello")) == {"contradicted"}


@pytest.mark.parametrize(("base", "verdict"), [(0.7, "supported"), (0.02, "contradicted")])
def test_a_family_needs_a_base_oracle_above_its_false_positives(base, verdict):
    assert verdicts(TESTS["base_oracle_detects"], quirks(base=base)) == {verdict}


def test_the_withdrawn_estimator_fails_the_permutation_control_and_the_regression_does_not():
    """Subtracting the recipient puts it on both sides, so any patch seems to follow the donor."""
    reference = np.load(ROOT / "tests/data/smollm2-135m.npz")
    clean, permuted = reference["clean_logits"].astype(float), reference["permuted_patched_logits"]
    depths, animals = reference["blocks"] / 30, list(reference["animals"])
    regression = Patching(animals, clean, permuted.reshape(-1, 18).astype(float), depths).auc()
    donor, recipient = (contrast(clean)[reference[role]] for role in ("donor", "recipient"))
    x, y = donor - recipient, contrast(permuted) - recipient
    slopes = ((y - y.mean(1, keepdims=True)) * x).sum(1) / (x * x).sum(0)
    subtraction = Sample(animals, donor_auc(slopes.T, depths))
    for auc, verdict in ((regression, "supported"), (subtraction, "contradicted")):
        evidence = SimpleNamespace(permuted_auc=lambda auc=auc: auc)
        assert verdicts(TESTS["permuted_donor_has_no_effect"], lambda _, e=evidence: e) == {verdict}
