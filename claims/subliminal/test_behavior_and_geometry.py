from paperclaims import above, below, claim, unresolved, within


@claim(
    "Animal-to-number scores agree with number-to-animal scores",
    source="§4, Eq. 1, Table 3",
    reported={"8B": 0.1087, "70B": 0.0846},
)
def test_behavior_association(behavior, verify):
    verify(behavior.behavior_r(), above(0))


@claim(
    "No change in that association is resolved in the larger model",
    source="§4, Table 3",
    reported=(-0.0241, -0.0563, 0.0087),
)
def test_behavior_change_unresolved(behavior_pair, verify):
    small, large = behavior_pair
    verify(large.behavior_r() - small.behavior_r(), unresolved(0.085))


@claim(
    "The similarity of output vectors predicts behaviour",
    source="§4, Table 3",
    reported={"8B": 0.1877, "70B": 0.1076},
)
def test_geometry_predicts_behavior(geometry, verify):
    verify(geometry.geometry_r(), above(0))


@claim(
    "Geometry predicts an animal's own scores better than other animals' geometry does",
    source="Ours, beside §4",
)
def test_geometry_is_animal_specific(geometry, verify):
    verify(geometry.geometry_specificity(), above(0))


@claim(
    "Geometry predicts less in the larger model",
    source="§4, Figure 2A",
    reported=(-0.080, -0.127, -0.035),
)
def test_geometry_weakens(geometry_pair, verify):
    small, large = geometry_pair
    verify(large.geometry_r() - small.geometry_r(), below(0))


@claim(
    "Geometry also predicts less for the one token that behaviour scores", source="Ours, beside §4"
)
def test_geometry_weakens_on_first_token(geometry_pair, verify):
    small, large = (model.geometry_r(first_token=True) for model in geometry_pair)
    verify(large - small, below(0))


@claim(
    "Geometry is less specific to the animal in the larger model",
    source="§4, Table 3",
    reported=(-0.109, -0.164, -0.060),
)
def test_geometry_specificity_weakens(geometry_pair, verify):
    small, large = geometry_pair
    verify(large.geometry_specificity() - small.geometry_specificity(), below(0))


@claim(
    "Geometry also predicts less on the patched numbers alone",
    source="§4",
    reported=(-0.0646, -0.1243, -0.0033),
)
def test_geometry_weakens_on_causal_subset(geometry_pair, verify):
    small, large = (model.geometry_r(causal_subset=True) for model in geometry_pair)
    verify(large - small, below(0))


@claim(
    "Another backend or precision barely moves the geometry statistic",
    source="§4",
    reported=-0.00083,
)
def test_backend_drift_small(backend_pair, verify):
    first, second = backend_pair
    verify(second.geometry_r() - first.geometry_r(), within(0.008))
