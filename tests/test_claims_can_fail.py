"""The controls on the engine are supported where they are true, and contradicted where false."""

import numpy as np
import pytest

from paperclaims import Scores
from paperclaims.measurements.evidence.checks import Measurements
from paperclaims.measurements.lab.lab import Measured
from tests.claims import declared_in, verdicts

TESTS = declared_in("paperclaims.claims")
SMALLEST_FAULT = {"sweep_equals_plain_pass": 0.01, "rounding_noise_is_small": 0.06}


def with_error(error):
    values = np.random.default_rng(0).normal(size=(50, 2, 3))
    measured = Measured(values, np.array([0]), values[:1] + error, {"dtype": "float32"})
    request = Scores([(token,) for token in range(50)], (0, 1, 2))
    return lambda _: Measurements("planted", None, lambda: [(request, measured)])


@pytest.mark.parametrize("name", sorted(TESTS))
def test_holds_where_true_and_fails_where_false(name):
    assert verdicts(TESTS[name], with_error(0)) == {"supported"}
    assert verdicts(TESTS[name], with_error(SMALLEST_FAULT[name])) == {"contradicted"}
