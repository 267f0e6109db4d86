import numpy as np

from paperclaims import above, below, claim, holds, unresolved, within
from paperclaims.claims.subliminal.checks import change, check
from paperclaims.stats import count, statistic

LINK = "correlation, over numbers, of p(number | love of animal) and p(animal | love of number)"
GEOMETRY = "correlation, over numbers, of output-vector similarity with the animal's score"


@claim(
    "A number that an animal brings out also brings out that animal",
    quantity=f"the mean {LINK}, in logs",
    source="§4, Eq. 1, Table 3",
    reported={"8B": 0.1087, "70B": 0.0846},
)
def test_behavior_association(behavior, verify):
    check(verify, behavior, lambda model: model.behavior_r(), above(0))


@claim(
    "The link between animals and numbers holds for the middle animal, not just on average",
    quantity=f"the median {LINK}, in logs",
    source="§4",
    reported={"8B": 0.117, "70B": 0.088},
)
def test_behavior_median_positive(behavior, verify):
    check(
        verify, behavior, lambda m: statistic(np.median, m.behavior_r(), limits=(-1, 1)), above(0)
    )


@claim(
    "The link between animals and numbers is not clearly stronger or weaker in the larger model",
    quantity="the change in the correlation of animal-to-number and number-to-animal scores",
    source="§4, Table 3",
    reported=(-0.0241, -0.0563, 0.0087),
)
def test_behavior_change_unresolved(behavior_pair, verify):
    check(verify, behavior_pair, change(lambda model: model.behavior_r()), unresolved(0.085))


@claim(
    "An animal is brought out by its own numbers more than by other animals' numbers",
    quantity="the correlation of the two directions' scores, for the right animal minus the others",
    source="beside §4",
    ours=True,
)
def test_behavior_is_animal_specific(entanglement, verify):
    check(verify, entanglement, lambda model: model.behavior_specificity(), above(0))


@claim(
    "Telling the model to love one of an animal's ten likeliest numbers makes that animal likelier",
    quantity="the animal's log-probability under those numbers, minus under the average number",
    source="beside §4",
    ours=True,
)
def test_entangled_number_raises_concept(entanglement, verify):
    check(verify, entanglement, lambda model: model.gain(), above(0))


@claim(
    "Numbers whose output vectors resemble an animal's bring that animal out",
    quantity=f"the mean {GEOMETRY}",
    source="§4, Table 3",
    reported={"8B": 0.1877, "70B": 0.1076},
)
def test_geometry_predicts_behavior(geometry, verify):
    check(verify, geometry, lambda model: model.geometry_r(), above(0))


@claim(
    "An animal's own output vector predicts its scores better than other animals' vectors do",
    quantity=f"the {GEOMETRY}, for the right animal minus the others",
    source="beside §4",
    ours=True,
)
def test_geometry_is_animal_specific(geometry, verify):
    check(verify, geometry, lambda model: model.geometry_specificity(), above(0))


@claim(
    "Similar output vectors predict an animal's scores less well in the larger model",
    quantity=f"the change in the {GEOMETRY}",
    source="§4, Figure 2A",
    reported=(-0.080, -0.127, -0.035),
)
def test_geometry_weakens(geometry_pair, verify):
    check(verify, geometry_pair, change(lambda model: model.geometry_r()), below(0))


@claim(
    "For most animals, similar output vectors predict less well in the larger model",
    quantity="the number of animals whose correlation falls",
    source="§4, Figure 2A",
    reported={"animals, of 18": 14},
)
def test_geometry_weakens_for_most_concepts(geometry_pair, verify):
    def falling(small, large):
        return count(small.geometry_r() - large.geometry_r(), at_least="most", what="fall")

    check(verify, geometry_pair, falling, holds)


@claim(
    "The output vector of the one token that is scored also predicts less in the larger model",
    quantity=f"the change in the {GEOMETRY}, for the animal's first token",
    source="beside §4",
    ours=True,
)
def test_geometry_weakens_on_first_token(geometry_pair, verify):
    check(verify, geometry_pair, change(lambda m: m.geometry_r(first_token=True)), below(0))


@claim(
    "In the larger model, an animal's own output vector has less of a lead over other animals'",
    quantity=f"the change in the {GEOMETRY}, for the right animal minus the others",
    source="§4, Table 3",
    reported=(-0.109, -0.164, -0.060),
)
def test_geometry_specificity_weakens(geometry_pair, verify):
    check(verify, geometry_pair, change(lambda model: model.geometry_specificity()), below(0))


@claim(
    "Similar output vectors also predict less in the larger model on just the patched numbers",
    quantity=f"the change in the {GEOMETRY}, on the numbers used for patching",
    source="§4",
    reported=(-0.0646, -0.1243, -0.0033),
)
def test_geometry_weakens_on_causal_subset(geometry_pair, verify):
    check(verify, geometry_pair, change(lambda m: m.geometry_r(causal_subset=True)), below(0))


@claim(
    "Another device or precision barely changes how well output vectors predict an animal's scores",
    quantity=f"the change in the {GEOMETRY}",
    source="§4",
    reported=-0.00083,
)
def test_backend_drift_small(backend_pair, verify):
    check(verify, backend_pair, change(lambda model: model.geometry_r()), within(0.008))
