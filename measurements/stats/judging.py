"""From a finding and a rule to a verdict, with what a reader needs to weigh it."""

import math
from typing import NamedTuple

from paperclaims.measurements.stats.design import listed
from paperclaims.measurements.stats.estimate import FEWEST_UNITS, Estimate, Fact, Interval
from paperclaims.measurements.stats.rules import Rule, Verdict, has_width, holds
from paperclaims.measurements.stats.sample import Sample

Finding = Sample | Estimate | Fact
MOST_GROWTH_TO_SUGGEST = 500
SMALLEST_P = 1e-6


class Judgement(str):
    """Equal to its verdict, such as "supported", and printed with its interval."""

    verdict: Verdict
    finding: Estimate | Fact
    rule: Rule

    def __str__(self) -> str:
        found = self.finding
        figure = found.detail if isinstance(found, Fact) else str(found)
        limits = f", for {listed(found.limited_to)}" if found.limited_to else ""
        return f"{self.verdict} by the rule {self.rule.name}: {figure}{limits}"

    __repr__ = __str__

    @property
    def fragile(self) -> list[str]:
        """The reasons not to lean on it."""
        return fragility(self.finding, self.rule)

    @property
    def hint(self) -> str:
        """What might settle an inconclusive estimate."""
        if isinstance(self.finding, Fact) or self != "inconclusive":
            return ""
        return advise(self.finding, self.rule).hint


def _verdict(finding: Estimate | Fact, rule: Rule) -> Verdict:
    if isinstance(finding, Estimate):
        return rule(finding.interval, finding.units)
    if finding.met is None or (finding.units is not None and finding.units < FEWEST_UNITS):
        return "inconclusive"
    if not finding.met:
        return "contradicted"
    numbers = [finding.value or 0, *finding.points.values()]
    return "supported" if all(map(math.isfinite, numbers)) else "inconclusive"


def judge(finding: Finding, rule: Rule) -> Judgement:
    """A sample is judged by its mean."""
    if not isinstance(finding, Finding):
        raise TypeError(
            f"cannot judge {type(finding).__name__}, which shows no uncertainty. "
            "Give Sample(names, values), a statistic of samples, or a Fact"
        )
    if not isinstance(rule, Rule):
        raise TypeError(f"the rule must be one such as above(0) or holds, not {rule!r}")
    if isinstance(finding, Fact) != (rule is holds):
        raise TypeError("`holds` judges a Fact, and every other rule a sample or an estimate")
    finding = finding.mean if isinstance(finding, Sample) else finding
    found = Judgement(verdict := _verdict(finding, rule))
    found.verdict, found.finding, found.rule = verdict, finding, rule
    return found


def fragility(finding: Estimate | Fact, rule: Rule) -> list[str]:
    changed: dict[Verdict, list[str]] = {}
    if isinstance(finding, Estimate):
        verdict = _verdict(finding, rule)
        for name, interval in finding.without_each().items():
            if (other := rule(interval, finding.units - 1)) != verdict:
                changed.setdefault(other, []).append(name)
        units = f"{finding.units:,} {next(iter(finding.factors), 'units')}"
    return [
        *finding.fragile,
        *(
            f"If {'any one of ' * (len(names) > 1)}{listed(names, 3)} is left out of the {units}, "
            f"the verdict becomes {other}."
            for other, names in changed.items()
        ),
    ]


def p_value(estimate: Estimate, rule: Rule) -> float | None:
    """Two-sided, for a directional rule: below 0.05 just when the verdict is settled."""
    if not (rule.is_directional and estimate.with_tail):
        return None
    if estimate.units < FEWEST_UNITS or not has_width(estimate.interval):
        return 1.0
    # Bisection on the log of p, from the side of 0.05 that the verdict is on.
    settled = _verdict(estimate, rule) != "inconclusive"
    small, large = (SMALLEST_P, 0.05) if settled else (0.05, 1.0)
    for _ in range(12):
        p = math.sqrt(small * large)
        is_open = rule(estimate.with_tail(p / 2), estimate.units) == "inconclusive"
        small, large = (p, large) if is_open else (small, p)
    return large


class Advice(NamedTuple):
    hint: str
    units: int | None = None  # how many would settle it, where more units are the remedy


def _growth(estimate: Estimate, rule: Rule, share: float) -> float | None:
    """How many times the levels would give a verdict, of factors with this share of the width."""
    value, low, high = estimate.interval
    growth = 1.0
    while (growth := growth * 1.1) <= MOST_GROWTH_TO_SUGGEST:
        shrink = math.sqrt(1 - share + share / growth)
        narrower = Interval(value, value - (value - low) * shrink, value + (high - value) * shrink)
        if rule(narrower, FEWEST_UNITS) != "inconclusive":
            return growth
    return None


def advise(estimate: Estimate, rule: Rule) -> Advice:
    """For an inconclusive estimate, supposing that it and the spreads stayed as they are."""
    factors = estimate.factors
    over = next(iter(factors), "units")
    if estimate.units < FEWEST_UNITS:
        return Advice(f"A verdict needs at least {FEWEST_UNITS} {over}.", FEWEST_UNITS)
    if not all(map(math.isfinite, estimate.interval)):
        return Advice("There is no finite interval: a value is unknown, or a divisor may be 0.")
    if not has_width(estimate.interval):
        return Advice(f"The {over} all have one value. If it is a yes or a no, give booleans.")
    widest = max(factors, key=lambda name: factors[name].of_width, default=over)
    levels, _, share = factors.get(widest, (estimate.units, 1, 1))
    if growth := _growth(estimate, rule, share):
        needed = math.ceil(levels * growth)
        hint = f"Add {widest}: about {needed:,} in place of {levels:,} may settle it."
        return Advice(hint, needed if widest == over else None)
    if growth := _growth(estimate, rule, 1):
        others = listed(name for name in factors if name != widest)
        times = f"about {math.ceil(growth)} times as many of each may settle it"
        return Advice(f"Add {widest}, and also {others}: {times}.")
    return Advice(f"The estimate is so near the threshold that adding {widest} may not settle it.")
