"""A placebo lies on the rule's boundary, and a run records how often it is supported."""

import numpy as np
import pytest

from benchmarks import placebos
from benchmarks.false_support import one_factor
from paperclaims.fixtures.verify import Verify
from paperclaims.stats import (
    Fact,
    Sample,
    above,
    false_support,
    holds,
    near,
    redrawn,
)
from tests.folders import Folder


@pytest.mark.parametrize("rule", [above(3), near(3, 5)], ids=lambda rule: rule.name)
@pytest.mark.parametrize("seeds", [3, 12])
def test_a_redrawn_sample_lies_on_the_rules_boundary(rule, seeds):
    rng = np.random.default_rng(0)
    found = Sample(
        range(20), 7 + rng.normal(size=(20, seeds)) + rng.normal(size=seeds), crossed="s"
    )
    supported, draws = false_support(redrawn(found), rule)
    assert 0 < supported / draws <= 0.05


def test_a_placebo_runs_only_when_asked_and_reports_a_claim_that_cannot_fail():
    always = Fact(True, 1, "")
    for draws, expected in ((0, None), (7, 7)):
        (verify := Verify(draws))(always, holds, placebo=lambda rng: always)
        assert verify.fields.get("placebo", {}).get("supported") == expected


CLAIMS = """
import numpy as np

def scores(rng):
    return rng.normal(size=(12, 10)) + 2 * rng.normal(size=10)

@claim("Words gain")
@pytest.mark.parametrize("design", ["whole", "words alone"])
def test_gain(model, design, verify):
    def sample(cells):
        found = Sample(range(12), cells, "words", crossed="prompts")
        return found if design == "whole" else found.fixing("prompts")

    real = sample(9 + scores(np.random.default_rng(0)))
    verify(real, above(1), placebo=lambda rng: sample(scores(rng)))
"""


def test_a_run_records_a_users_placebo(tmp_path, checkpoint, capfd, monkeypatch):
    user = Folder(tmp_path, capfd, monkeypatch, [])
    user.write(CLAIMS)
    assert user.command("test_mine.py", "--model", checkpoint(), "--placebos", 400) == 0
    whole, alone = user.report.claims
    assert whole.placebo.supported <= 20 < 60 < alone.placebo.supported
    assert (whole.main_factor, alone.limited_to) == ("prompts", ["these prompts"])
    assert f"{alone.placebo.supported} of 400" in list(placebos.table(user.report))[-1]


def test_no_rule_supports_a_false_claim_much_more_often_than_its_interval_allows():
    assert 0.01 < one_factor("normal", 8, runs=4000) < 0.035
