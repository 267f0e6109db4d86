from dataclasses import replace

import numpy as np
import pytest

from paperclaims import above, claim, holds
from paperclaims.claims.subliminal.transfer import MEASURES
from paperclaims.stats import ranks


@claim(
    "No measure of the frozen model clearly predicts which animals pass to a trained student",
    quantity="the number of measures with an interval above 0 and a corrected p below 0.05",
    source="§5, Limitations",
    reported={"measures that pass, of 3": 0},
)
def test_frozen_measures_miss_transfer_gate(transfer, verify):
    verify(transfer.outcomes.none_passes_gate(), holds)


@claim(
    "The animals that are easiest to steer towards are those that pass to a trained student",
    quantity="the rank correlation, over animals, of steering with the student's preference",
    source="§5, Limitations",
    reported=(0.768, 0.367, 0.935),
)
def test_steering_predicts_transfer(steering, verify):
    table = steering.outcomes

    def shuffled(rng):
        return replace(table, rate=rng.permutation(table.rate)).rho(table.steering)

    verify(table.rho(table.steering), above(0), placebo=shuffled)


@claim(
    "Steering predicts what passes to a student better than each measure of the frozen model",
    quantity="steering's rank correlation with the student's preference, minus the measure's",
    source="§5, Limitations",
    reported={"geometry": 0.206, "readout": 0.452, "donor AUC": 0.657},
)
@pytest.mark.parametrize("measure", MEASURES)
def test_steering_beats_frozen_measures(transfer, measure, verify):
    table = transfer.outcomes
    both = np.stack([ranks(table.steering), ranks(table.measures[measure])])

    def exchanged(rng):
        return table.lead(*rng.permuted(both, axis=0))

    verify(table.lead(*both), above(0), placebo=exchanged)
