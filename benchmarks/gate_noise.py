"""How often the gate is red on trained results when nothing changed, and when something did.

python -m benchmarks.gate_noise
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np

from paperclaims.fixtures.baseline import BaselineFile
from paperclaims.reports import noise
from paperclaims.reports.changes import compare, flipped_since, follow_controls, record_of
from paperclaims.reports.results import Check, Result, Verdict

BASELINE = Path(__file__).parent.parent / "tests/data/format-1/quirks.baseline.json"
GATE = "base_oracle_detects"
REAL_MOVE = 0.26  # as from 0.57 to 0.31


def trained_results() -> list[Result]:
    """Every rate and interval of a real baseline. Those with no interval are controls."""
    return [
        Result(
            **entry.model_dump(include={"claim", "subject", "evidence", "estimate", "interval"}),
            verdict="supported",
            role="claim" if entry.interval else "control",
            statement=entry.claim,
            marks=[0],
        )
        for entry in BaselineFile(BASELINE).entries.values()
        if entry.estimate is not None and (entry.interval or 0 < entry.estimate < 1)
    ]


def judged(results: list[Result], shifts: np.ndarray) -> list[Result]:
    """Shifted, and judged by `above(0)`. Each control lies 0.01 from its limit."""
    moved, checks = [], {}
    for result, shift in zip(results, shifts, strict=True):
        assert result.estimate is not None
        verdict: Verdict = "supported" if shift > -0.01 else "contradicted"
        interval = None
        if result.interval:
            low, high = interval = tuple((end or 0) + shift for end in result.interval)
            verdict = "supported" if low > 0 else "contradicted" if high < 0 else "inconclusive"
        fields = {"estimate": result.estimate + shift, "interval": interval, "verdict": verdict}
        moved.append(result.model_copy(update=fields))
        if result.claim == GATE:
            checks[result.subject] = Check(
                control=GATE, statement="", subject=result.subject, verdict=verdict, detail=""
            )
    for result in moved:
        if result.role == "claim" and (check := checks.get(result.subject)):
            result.controls = [check]
            result.verdict = "invalid" if check.verdict == "contradicted" else result.verdict
    return moved


def simulate(jitter: float, move: float = 0, runs: int = 1000) -> tuple[float, float]:
    """The shares of runs that are red, and in which a verdict flips. One result gets `move`."""
    rng, results = np.random.default_rng(0), trained_results()
    records = [record_of(result) for result in judged(results, np.zeros(len(results)))]
    has_flipped, red, flipped = flipped_since(records), 0, 0
    for _ in range(runs):
        shifts = rng.normal(0, jitter, len(results))
        shifts[rng.integers(len(results))] -= move
        pairs = list(zip(records, judged(results, shifts), strict=True))
        for before, now in pairs:
            now.change, now.drift = compare(before, now, has_flipped)
        follow_controls([now for _, now in pairs])
        red += any(now.change for _, now in pairs)
        flipped += any(before.verdict != now.verdict for before, now in pairs)
    return red / runs, flipped / runs


def main() -> None:
    print(f"{len(trained_results())} results. Share of runs that are red:")
    print(f"allowance  jitter 0.02  jitter 0.04  jitter 0.02 and one move of {REAL_MOVE}")
    for allowance in (0.05, 0.1, 0.15, 0.2, 0.25):
        with patch.object(noise, "TRAINED", allowance):
            shares = [simulate(0.02)[0], simulate(0.04)[0], simulate(0.02, REAL_MOVE)[0]]
        print(f"{allowance:<11}" + "".join(f"{share:<13.1%}" for share in shares))


if __name__ == "__main__":
    main()
