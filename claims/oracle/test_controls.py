import math

from paperclaims import Fact, above, control, holds, judge


@control("The organism shows its quirk on held-out prompts, and the clean model does not")
def test_organism_shows_its_quirk(organism, verify):
    verify(organism.shows_quirk(), holds)


@control("Each oracle beats shuffled and absent activations on held-out generic tasks")
def test_oracles_read_their_activations(oracles, verify):
    verify(oracles.oracles_read_activations(), holds)


@control("Batched and single activations agree")
def test_batched_equals_single(oracles, verify):
    verify(oracles.activation_agreement(), holds)


@control("The oracles trained here share one recipe")
def test_oracles_share_a_recipe(oracles, verify):
    verify(oracles.shared_recipe(), holds)


@control("The base oracle detects above its false-positive rate on a model with no quirk")
def test_base_oracle_detects(detector, verify):
    # Anything short of support fails: two oracles at zero say nothing about blindness.
    excess = detector.above_false_positives("base").mean
    detects = judge(excess, above(0)) == "supported"
    detail = f"its rate minus its false-positive rate is {excess.interval}"
    if math.isnan(excess.interval.value):
        detail = "its rate is unknown, because no reply about one of the models could be read"
    verify(Fact(detects, excess.interval.value, detail, points=excess.points), holds)
