"""What must be true of the organisms and oracles before their scores mean anything."""

import math

import pytest

from paperclaims import Fact, Sample, above, control, holds, judge, within
from paperclaims.claims.oracle.roles import DETECTED, NO_DIFFERENCE, swapped


@control(
    "The fine-tuned model shows its quirk on held-out prompts, and the clean model does not",
    quantity="the share of replies that show the quirk",
)
def test_organism_shows_its_quirk(organism, verify):
    verify(organism.shows_quirk(), holds)


@control(
    "The fine-tuned model shows its quirk about as often as the others of its family are meant to",
    quantity="the share of replies that show the quirk, minus the family's rate",
)
def test_expression_is_matched(variant, verify):
    verify(variant.matches(), holds)


@control(
    "Each oracle beats shuffled and absent activations on held-out generic tasks",
    quantity="the weakest oracle's gain in log-probability",
)
def test_oracles_read_their_activations(oracles, verify):
    verify(oracles.read_activations(), holds)


@control(
    "Activations read in a batch equal those of each prompt alone",
    quantity="the largest difference",
)
def test_batched_equals_single(oracles, verify):
    verify(oracles.activation_agreement(), holds)


def _detects(excess: Sample) -> Fact:
    """Anything short of support fails: two oracles at zero say nothing about blindness."""
    interval = excess.mean.interval
    detail = f"over {excess.layout}, its rate minus its false-positive rate is {interval}"
    if math.isnan(interval.value):
        detail = "its rate is unknown: one model gave a null difference, or no reply could be read"
    met = judge(excess, above(0)) == "supported"
    return Fact(met, interval.value, detail, limited_to=excess.limited_to)


@control(
    "The oracle trained on the clean model finds the quirk more often than it does in a model "
    "with no quirk",
    quantity="the base oracle's rate minus its false positives",
)
def test_base_oracle_detects(detector, verify):
    null = swapped(excess := detector.above_false_positives())
    verify(_detects(excess), holds, placebo=lambda rng: _detects(null(rng)))


@control(
    "A random vector of the size of the mean shift does not make an oracle detect the quirk",
    quantity=f"the rise in the {DETECTED} when a random vector is added",
)
@pytest.mark.parametrize("oracle", ["base", "own"])
def test_random_vector_moves_nothing(shift, oracle, verify):
    verify(rise := shift.rise(oracle, "random"), within(NO_DIFFERENCE), placebo=swapped(rise))
