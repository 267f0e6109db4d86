"""Our numbers against the authors': their code's on SmolLM2-135M, and their released figures."""

import json
from pathlib import Path

import numpy as np
import pytest

from paperclaims import ROOT
from paperclaims.fixtures import suites
from paperclaims.fixtures.catalogue import Catalogue
from paperclaims.fixtures.discovery import find_papers
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.store.store import Store, default_store
from paperclaims.stats import above, below, correlations, false_support, shuffled

DATA = Path(__file__).parent / "data"
ARRAYS = np.load(DATA / "smollm2-135m.npz")
FIGURES = json.loads((DATA / "smollm2-135m.json").read_text())

# Their `reported` figures are bounds, or the ends of a range.
BOUNDS_OR_CASES = {
    "backend_readout_drift_small",
    "condition_numbers_stay_small",
    "donor_rise_survives_any_pair",
}


@pytest.fixture(scope="module")
def smol():
    """By kind. It uses the user's store, so the default suite then finds these measurements."""
    choice = suites.of_models([FIGURES["model"]], find_papers(), ROOT)
    catalogue = Catalogue(Lab(Store(Path(default_store()))), find_papers(), choice)
    kinds = ("sequence", "readout", "patching", "half_depth", "eight_left")
    sources = {kind: catalogue.subjects(kind)[0].value for kind in kinds}
    for source in sources.values():
        source.prepare()
    return sources


def close(ours, theirs, tolerance=1e-4):
    np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=0)


def test_arrays_equal_the_authors(smol):
    sequence, patching = smol["sequence"], smol["patching"]
    assert list(sequence.protocol.numbers) == list(ARRAYS["numbers"])
    assert patching.protocol.patch_numbers == list(ARRAYS["patch_numbers"])
    close(sequence.reverse.T, ARRAYS["reverse_logp"])
    close(sequence.forward.sum(-1), ARRAYS["forward_logp"])
    close(sequence.forward[..., 0], ARRAYS["forward_first_logp"])
    clean, matched, permuted, _ = (measured.values for measured in patching.measured)
    close(clean[:, 0], ARRAYS["clean_logits"])
    close(matched.reshape(5, 256, 18), ARRAYS["patched_logits"])
    close(permuted.reshape(5, 256, 18), ARRAYS["permuted_patched_logits"])


def test_statistics_equal_the_authors(smol):
    def agrees(sample, figure, ends=1e-4):
        close(sample.mean.interval.value, figure["mean"])
        close(sample.mean.published()[1:], figure["ci"], ends)

    patching, (donor, recipient) = smol["patching"], smol["patching"].coefficients()
    agrees(patching.donor_auc(), FIGURES["donor_auc"], 2e-3)
    close(donor.values.mean(0), FIGURES["donor_beta_by_depth"])
    close(recipient.values.mean(0), FIGURES["recipient_gamma_by_depth"])
    close(patching.donor_auc(raw=True).values.mean(), FIGURES["raw_logit_auc"])
    wrong = [auc.values.mean() for auc in patching.wrong_concept_aucs()]
    close([min(wrong), max(wrong)], FIGURES["wrong_concept_auc_range"])
    close(patching.condition_numbers().max(), FIGURES["max_condition_number"])
    for ours, theirs in {
        "width_3": "width3_sequence_r",
        "first_token": "width3_first_token_r",
        "pooled_sum": "pooled_sum_r",
        "per_token_mean": "pooled_per_token_r",
        "width_controlled": "within_width_r",
    }.items():
        agrees(smol["sequence"].sequence_r(ours), FIGURES[theirs])
    for ours, theirs in {"answer": "assistant", "number": "number_mean"}.items():
        agrees(smol["readout"].readout_auc(ours), FIGURES["readout_auc"][theirs])


def test_reanalysis_gives_the_papers_figures(project, released):
    project.suite.write_text('reanalyse = ["subliminal"]')
    done = project.pytest("--released", released)
    geometry, causal = done.result("geometry_weakens"), done.result("donor_auc_rises")
    close(
        [geometry.estimate, *geometry.as_published.interval], [-0.08015, -0.12706, -0.03471], 5e-6
    )
    close(causal.estimate, 0.28581, 5e-6)
    assert (causal.limited_to, geometry.limited_to) == (["these number pairs"], ["these numbers"])
    authors = done.run.sources_of(causal)[1].context[-1]
    close(authors.interval, [0.272, 0.300], 5e-4)
    assert "the authors' own interval" in authors.label
    assert sum(x > 0 for x in done.result("behavior_change_unresolved").points.values()) == 6
    for result in done.run.claims:
        if result.measured and result.reported and result.claim not in BOUNDS_OR_CASES:
            own = [v for v in result.reported if v.label.split(",")[0] in result.subject]
            (printed,) = own or result.reported
            close(result.estimate, printed.estimate, 1e-3)
            if printed.interval and "these number pairs" not in result.limited_to:
                close(result.as_published.interval, printed.interval, 5.1e-4)
    controlled = [
        done.result("width_controlled_non_positive", size).estimate for size in ("0.6B", "1.7B")
    ]
    close(controlled, [-0.04892, -0.03155], 5e-6)
    assert [c.verdict for c in causal.controls if c.control == "permuted_donor_has_no_effect"] == [
        "not_run"
    ] * 2
    assert done.result("geometry_is_animal_specific", "70B").verdict == "inconclusive"
    context = {
        value.label: value
        for value in done.run.sources_of(done.result("pooled_sum_negative", "0.6B"))[0].context
    }
    assert context["width 3, matched minus other animals"].fragile


def test_shuffled_number_labels_are_supported_rarely_unless_the_numbers_are_ignored():
    arrays = dict(ARRAYS)

    def crossed(forward):
        return correlations(arrays["animals"], forward, arrays["reverse_logp"].T, crossed="numbers")

    draw, rng = shuffled(crossed, arrays["forward_logp"]), np.random.default_rng(0)
    drawn = [draw(rng) for _ in range(400)]
    assert 0 < false_support(drawn, above(0))[0] <= 20
    assert 0 < false_support(drawn, below(0))[0] <= 20
    assert false_support((sample.fixing("numbers") for sample in drawn), above(0))[0] > 60
