"""`python -m benchmarks.false_support`: how often each rule supports a claim that is just false.

The truth is planted on the rule's boundary, the hardest case, with normal noise. The t interval
would support such a claim in 2.5% of runs.
"""

import numpy as np

from paperclaims.measurements.stats.bootstrap import Sample, decide, resample_counts
from paperclaims.measurements.stats.estimate import Interval
from paperclaims.measurements.stats.rules import (
    Rule,
    above,
    below,
    non_positive,
    unresolved,
    within,
)

RUNS, RESAMPLES = 4000, 4000
SIZES = {"6 animals": 6, "8 words": 8, "16 animals": 16, "18 animals": 18, "21 words": 21}


def cases(margin: float) -> list[tuple[Rule, float]]:
    """Each rule, and the truth on its boundary."""
    return [
        (above(0), 0),
        (below(0), 0),
        *((rule(margin), margin) for rule in (non_positive, within, unresolved)),
    ]


def rates(units: int, runs: int = RUNS) -> list[float]:
    """For each rule, the worst rate over margins of 2, 3 and 4 standard errors."""
    weights, everyone = resample_counts(units, RESAMPLES) / units, np.ones(units)
    noise = np.random.default_rng(units).normal(0, np.sqrt(units), (runs, units))
    intervals = [decide(Sample([""] * units, v).means, everyone, weights)[0] for v in noise]
    found = [
        [
            np.mean([rule(Interval(*np.add(i, truth)), units) == "supported" for i in intervals])
            for rule, truth in cases(margin)
        ]
        for margin in (2, 3, 4)
    ]
    return [float(rate) for rate in np.max(found, 0)]


if __name__ == "__main__":
    names = [rule.name.partition("(")[0] for rule, _ in cases(1)]
    print("| units | " + " | ".join(f"`{name}`" for name in names) + " |\n" + "|---" * 6 + "|")
    for label, size in SIZES.items():
        print(f"| {label} | " + " | ".join(f"{rate:.1%}" for rate in rates(size)) + " |")
