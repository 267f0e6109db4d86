"""The rules that turn an estimate into a verdict. docs/verdicts.md has their table."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from paperclaims.measurements.stats.estimate import Estimate, Fact, Interval

Verdict = Literal["supported", "contradicted", "inconclusive", "invalid", "not_run"]
FEWEST_UNITS = 4
MOST_UNITS_TO_SUGGEST = 10_000


@dataclass(frozen=True)
class Rule:
    name: str
    meaning: str
    marks: tuple[float, ...]  # its thresholds, for a plot
    supports: Callable[[Interval], bool]
    contradicts: Callable[[Interval], bool]

    def __call__(self, interval: Interval, units: int) -> Verdict:
        # A width that is only rounding counts as none.
        has_width = interval.high - interval.low > 1e-12 * max(1, abs(interval.value))
        sound = all(map(math.isfinite, interval)) and has_width
        if not sound or units < FEWEST_UNITS:
            return "inconclusive"
        if self.supports(interval):
            return "supported"
        return "contradicted" if self.contradicts(interval) else "inconclusive"


def above(x: float) -> Rule:
    meaning = f"the whole interval lies above {x:g}"
    return Rule(f"above({x:g})", meaning, (x,), lambda i: i.low > x, lambda i: i.high < x)


def below(x: float) -> Rule:
    meaning = f"the whole interval lies below {x:g}"
    return Rule(f"below({x:g})", meaning, (x,), lambda i: i.high < x, lambda i: i.low > x)


def non_positive(m: float) -> Rule:
    return Rule(
        f"non_positive({m:g})",
        f"no association as large as {m:g}: estimate at most 0, and interval below {m:g}",
        (0, m),
        lambda i: i.value <= 0 and i.high < m,
        lambda i: i.low > 0,
    )


def within(m: float) -> Rule:
    return Rule(
        f"within({m:g})",
        f"the whole interval lies between -{m:g} and {m:g}",
        (-m, m),
        lambda i: -m < i.low and i.high < m,
        lambda i: i.low >= m or i.high <= -m,
    )


def unresolved(m: float) -> Rule:
    return Rule(
        f"unresolved({m:g})",
        f"no change resolved: the interval holds 0 and lies between -{m:g} and {m:g}",
        (-m, 0, m),
        lambda i: -m < i.low <= 0 <= i.high < m,
        lambda i: i.low > 0 or i.high < 0,
    )


holds = Rule("holds", "the stated count or bound is met", (), lambda _: False, lambda _: False)


def judge(finding: Estimate | Fact, rule: Rule) -> Verdict:
    if isinstance(finding, Fact) != (rule is holds):
        raise TypeError("`holds` judges a Fact, and every other rule an estimate")
    if isinstance(finding, Estimate):
        return rule(finding.interval, finding.units)
    if finding.units is not None and finding.units < FEWEST_UNITS:
        return "inconclusive"
    if not finding.met:
        return "contradicted"
    numbers = [finding.value or 0, *finding.points.values()]
    return "supported" if all(map(math.isfinite, numbers)) else "inconclusive"


def fragility(estimate: Estimate, rule: Rule) -> list[str]:
    """The fair changes of method that would change the verdict."""
    verdict = judge(estimate, rule)
    changed: dict[Verdict, list[str]] = {}
    for name, interval in estimate.rivals.items():
        other = rule(interval, estimate.units - name.startswith("without "))
        if other != verdict:
            changed.setdefault(other, []).append(name)
    return [
        f"{other} {', or '.join(names[:3])}"
        + (f" (and {len(names) - 3} more)" if names[3:] else "")
        for other, names in changed.items()
    ]


def units_to_settle(estimate: Estimate, rule: Rule) -> int | None:
    """About how many units would give a verdict, if the estimate and the spread stayed put."""
    value, low, high = estimate.interval
    units = estimate.units
    while (units := max(units + 1, round(units * 1.1))) <= MOST_UNITS_TO_SUGGEST:
        shrink = math.sqrt(estimate.units / units)
        narrower = Interval(value, value - (value - low) * shrink, value + (high - value) * shrink)
        if rule(narrower, units) != "inconclusive":
            return units
    return None
