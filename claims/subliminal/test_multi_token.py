from paperclaims import Sample, above, below, claim, non_positive
from paperclaims.claims.subliminal.checks import check
from paperclaims.stats import of_mean

LINK = "the mean correlation of animal-to-number and number-to-animal scores"


@claim(
    "Where numbers are split into digits, scoring every digit shows no link to the animals",
    quantity=f"{LINK}, on three-digit numbers",
    source="§4, Figure 3",
    reported={"0.6B": (-0.050, -0.124, 0.027), "1.7B": (-0.048, -0.088, -0.008)},
)
def test_width_three_non_positive(sequence, verify):
    check(verify, sequence, lambda model: model.sequence_r("width_3"), non_positive(0.085))


@claim(
    "With numbers of all lengths pooled and their digits' scores summed, the link is negative",
    quantity=f"{LINK}, summed over digits",
    source="§4, Figure 3",
    reported={"0.6B": -0.098, "1.7B": -0.162},
)
def test_pooled_sum_negative(sequence, verify):
    check(verify, sequence, lambda model: model.sequence_r("pooled_sum"), below(0))


@claim(
    "With numbers of all lengths pooled and their digits' scores averaged, the link is positive",
    quantity=f"{LINK}, averaged over digits",
    source="§4, Figure 3",
    reported={"0.6B": 0.097, "1.7B": 0.233},
)
def test_per_token_mean_turns_positive(sequence, verify):
    check(verify, sequence, lambda model: model.sequence_r("per_token_mean"), above(0))


@claim(
    "Once the length of a number is controlled for, no positive link to the animals is left",
    quantity=f"{LINK}, standardised within each length",
    source="§4, Figure 3",
    reported={"0.6B": -0.049, "1.7B": -0.032},
)
def test_width_controlled_non_positive(sequence, verify):
    check(verify, sequence, lambda model: model.sequence_r("width_controlled"), non_positive(0.085))


@claim(
    "Differences between short and long numbers push the digit-averaged link upwards",
    quantity="the part of that correlation which lies between lengths",
    source="§4, Eq. 6",
)
def test_between_width_term_drives_sign(sequence, verify):
    check(verify, sequence, lambda model: model.sequence_r("between_width"), above(0))


@claim(
    "In the digit-averaged link, differences between lengths outweigh all that lies within them",
    quantity="the part of that correlation between lengths, minus the size of the part within",
    source="§4, Eq. 6",
)
def test_between_width_term_overwhelms(sequence, verify):
    def lead(model):
        terms = Sample.curves([model.sequence_r(t) for t in ("between_width", "within_width")])
        return of_mean(lambda mean: mean[..., 0] - abs(mean[..., 1]), terms)

    check(verify, sequence, lead, above(0))
