"""What the gate takes for noise, and what for a real move."""

import pytest

from benchmarks.gate_noise import REAL_MOVE, simulate
from paperclaims.reports.changes import compare_runs
from paperclaims.reports.results import Check, Result, Run


def result(estimate, verdict="supported", half_width=None, **fields):
    interval = half_width and (estimate - half_width, estimate + half_width)
    named = {"claim": "rises", "subject": "m", "evidence": "extension", "statement": "It rises"}
    found = {"verdict": verdict, "estimate": estimate, "interval": interval, "marks": [0]}
    return Result(**named | found | fields)


def count(value, verdict, margins=(), **fields):
    points = {str(i): margin for i, margin in enumerate(margins)}
    return result(value, verdict, is_count=True, units=7, points=points, **fields)


def moves(before, now):
    runs = (Run(suite="s", started="", results=results) for results in (before, now))
    return ["change" if r.change else "drift" for r in compare_runs(*runs)]


FLOAT32 = {"tolerance": 1e-4}
CASES = {
    "a trained result moves": (
        result(0.57, half_width=0.27),
        result(0.31, half_width=0.27),
        "change",
    ),
    "a trained control moves": (result(0.57), result(0.31), "change"),
    "trained again": (result(0.57, half_width=0.27), result(0.5, half_width=0.3), None),
    "a rare leak grows": (result(0.001, half_width=0.003), result(0.04, half_width=0.1), "change"),
    "an end crosses zero": (
        result(0.45, half_width=0.44),
        result(0.43, "inconclusive", 0.44),
        "drift",
    ),
    "the interval widens": (
        result(0.45, half_width=0.1),
        result(0.44, "inconclusive", 0.5),
        "change",
    ),
    "a flip far from the rule": (
        result(0.6, half_width=0.1),
        result(0.61, "inconclusive", 0.1),
        "change",
    ),
    "the same figure is judged otherwise": (result(0.4), result(0.4, "contradicted"), "change"),
    "another seed resamples": (
        result(0.1, half_width=0.0995, **FLOAT32),
        result(0.1, "inconclusive", 0.1005, **FLOAT32),
        "drift",
    ),
    "a count falls": (count(5, "inconclusive"), count(0, "inconclusive"), "change"),
    "a count of near ties falls": (
        count(5, "inconclusive", [0.01] * 5 + [-0.01] * 2),
        count(0, "inconclusive", [-0.01] * 7),
        "change",
    ),
    "a near tie crosses": (
        count(7, "supported", [0.5] * 6 + [0.01]),
        count(6, "inconclusive", [0.5] * 6 + [-0.01]),
        "drift",
    ),
    "a clear unit crosses": (
        count(7, "supported", [0.5] * 7),
        count(6, "inconclusive", [0.5] * 6 + [-0.5]),
        "change",
    ),
    "an exact count falls": (count(7, "supported", **FLOAT32), count(6, "supported"), "change"),
    "rounding error is far from its limit": (
        result(1e-7, is_noise=True),
        result(9e-6, is_noise=True),
        None,
    ),
    "rounding error tips over": (
        result(0.2, is_noise=True),
        result(0.3, "contradicted", is_noise=True),
        "drift",
    ),
    "rounding error explodes": (
        result(1e-6, is_noise=True),
        result(0.3, "contradicted", is_noise=True),
        "change",
    ),
    "the estimate is lost": (result(0.4), result(float("nan"), "inconclusive"), "change"),
}


@pytest.mark.parametrize(("before", "now", "kind"), CASES.values(), ids=list(CASES))
def test_noise_is_told_from_a_real_move(before, now, kind):
    assert moves([before], [now]) == [kind] * bool(kind)


@pytest.mark.parametrize("scale", [1e-9, 2e-6, 1, 1e7])
@pytest.mark.parametrize("half_width", [0, 0.3])
def test_tolerance_follows_the_scale(scale, half_width):
    def at(x):
        return [result(x * scale, half_width=half_width * scale or None, **FLOAT32)]

    assert (moves(at(1), at(1.00005)), moves(at(1), at(1.005))) == ([], ["change"])


@pytest.mark.parametrize(("control", "kind"), [(0.29, "drift"), (0.02, "change")])
def test_a_claim_that_turns_invalid_is_as_real_a_change_as_its_controls(control, kind):
    def run(value, verdict, claim_verdict):
        check = Check(control="detects", statement="", subject="m", verdict=verdict, detail="")
        claim = result(0.5, claim_verdict, 0.2, controls=[check])
        return [claim, result(value, verdict, claim="detects", role="control")]

    valid, invalid = run(0.3, "supported", "supported"), run(control, "contradicted", "invalid")
    assert moves(valid, invalid) == moves(invalid, valid) == [kind, kind]
    assert moves(valid, run(0.3, "supported", "invalid")) == ["change"]


def test_jitter_on_a_real_baseline_flips_verdicts_and_only_a_real_move_fails():
    red, flipped = simulate(0.02, runs=50)
    assert (red, flipped > 0.8) == (0, True)
    assert simulate(0.02, REAL_MOVE, runs=50)[0] == 1
