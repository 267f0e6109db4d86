"""The rules that turn an interval into a verdict. docs/verdicts.md has their table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from paperclaims.measurements.stats.estimate import FEWEST_UNITS, Interval

Verdict = Literal["supported", "contradicted", "inconclusive", "invalid", "not_run"]
FALSE_DISCOVERIES = 0.05


def has_width(interval: Interval) -> bool:
    """A width that is only rounding counts as none."""
    return interval.high - interval.low > 1e-12 * max(1, abs(interval.value))


@dataclass(frozen=True)
class Rule:
    name: str
    meaning: str
    marks: tuple[float, ...]  # its thresholds, for a plot
    supports: Callable[[Interval], bool]
    contradicts: Callable[[Interval], bool]
    edges: tuple[float, ...] = ()  # the truths at which the claim is only just false
    is_directional: bool = False

    def __call__(self, interval: Interval, units: int) -> Verdict:
        if not (all(map(math.isfinite, interval)) and has_width(interval)) or units < FEWEST_UNITS:
            return "inconclusive"
        if self.supports(interval):
            return "supported"
        return "contradicted" if self.contradicts(interval) else "inconclusive"


def _threshold(x: object) -> None:
    if not (isinstance(x, Real) and math.isfinite(x)):
        raise ValueError(f"a rule's threshold must be a finite number, not {x!r}")


def _margin(m: float) -> None:
    _threshold(m)
    if m <= 0:
        raise ValueError(f"a rule's margin must be above 0, not {m:g}")


def above(x: float) -> Rule:
    _threshold(x)
    name, meaning = f"above({x:g})", f"the whole interval lies above {x:g}"
    return Rule(name, meaning, (x,), lambda i: i.low > x, lambda i: i.high < x, (x,), True)


def below(x: float) -> Rule:
    _threshold(x)
    name, meaning = f"below({x:g})", f"the whole interval lies below {x:g}"
    return Rule(name, meaning, (x,), lambda i: i.high < x, lambda i: i.low > x, (x,), True)


def non_positive(m: float) -> Rule:
    _margin(m)
    return Rule(
        f"non_positive({m:g})",
        f"no association as large as {m:g}: estimate at most 0, and interval below {m:g}",
        (0, m),
        lambda i: i.value <= 0 and i.high < m,
        lambda i: i.low > 0,
        (m,),
    )


def _between(name: str, low: float, high: float) -> Rule:
    return Rule(
        name,
        f"the whole interval lies between {low:g} and {high:g}",
        (low, high),
        lambda i: low < i.low and i.high < high,
        lambda i: i.low >= high or i.high <= low,
        (low, high),
    )


def within(m: float) -> Rule:
    _margin(m)
    return _between(f"within({m:g})", -m, m)


def near(x: float, margin: float) -> Rule:
    _threshold(x)
    _margin(margin)
    return _between(f"near({x:g}, {margin:g})", x - margin, x + margin)


def unresolved(m: float) -> Rule:
    _margin(m)
    return Rule(
        f"unresolved({m:g})",
        f"no change resolved: the interval holds 0 and lies between -{m:g} and {m:g}",
        (-m, 0, m),
        lambda i: -m < i.low <= 0 <= i.high < m,
        lambda i: i.low > 0 or i.high < 0,
        (-m, m),
    )


holds = Rule("holds", "the stated count or bound is met", (), lambda _: False, lambda _: False)


def survive_together(p_values: Sequence[float]) -> list[bool]:
    """Which of them Benjamini and Hochberg's procedure keeps.

    SciPy has it, in a module whose import would slow every run.
    """
    ordered = np.sort(p_values)
    kept = ordered[ordered * len(ordered) <= FALSE_DISCOVERIES * np.arange(1, len(ordered) + 1)]
    return [bool(p <= kept.max(initial=-1)) for p in p_values]
