"""Samples, their statistics, the rules that judge them, and placebos. See docs/samples.md."""

from paperclaims.measurements.stats.counts import count
from paperclaims.measurements.stats.crossed import correlations, refitted, standardised
from paperclaims.measurements.stats.derived import (
    correlation,
    crossing,
    of_mean,
    ratio,
    statistic,
    trend,
)
from paperclaims.measurements.stats.estimate import Array, Estimate, Fact, Interval
from paperclaims.measurements.stats.judging import Finding, Judgement, judge
from paperclaims.measurements.stats.placebo import (
    Placebo,
    false_support,
    redrawn,
    shuffled,
    stand_ins,
)
from paperclaims.measurements.stats.ranks import permutation_p, ranks
from paperclaims.measurements.stats.rules import (
    Rule,
    above,
    below,
    holds,
    near,
    non_positive,
    survive_together,
    unresolved,
    within,
)
from paperclaims.measurements.stats.sample import Sample, combine

__all__ = [
    "Array",
    "Estimate",
    "Fact",
    "Finding",
    "Interval",
    "Judgement",
    "Placebo",
    "Rule",
    "Sample",
    "above",
    "below",
    "combine",
    "correlation",
    "correlations",
    "count",
    "crossing",
    "false_support",
    "holds",
    "judge",
    "near",
    "non_positive",
    "of_mean",
    "permutation_p",
    "ranks",
    "ratio",
    "redrawn",
    "refitted",
    "shuffled",
    "stand_ins",
    "standardised",
    "statistic",
    "survive_together",
    "trend",
    "unresolved",
    "within",
]
