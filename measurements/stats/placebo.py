"""Placebos: real data, rearranged so that there is no effect left to find."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from paperclaims.measurements.stats.design import as_numbers, means_without_each
from paperclaims.measurements.stats.estimate import Array, Fact, Interval
from paperclaims.measurements.stats.intervals import ENOUGH_FOR_SKEW, pseudovalues
from paperclaims.measurements.stats.judging import Finding, judge
from paperclaims.measurements.stats.rules import Rule
from paperclaims.measurements.stats.sample import Sample

Draw = Callable[[np.random.Generator], Finding]
# A function that draws one rearrangement, or all the rearrangements that there are. The truth of
# each is 0, or for a Fact, that it is not met.
Placebo = Draw | Iterable[Finding]


def false_support(placebo: Placebo, rule: Rule, draws: int = 400) -> tuple[int, int]:
    """How many draws support the claim, and how many there were.

    Each is shifted so that its truth lies on the rule's boundary. Of two, the worse one counts.
    """
    rng = np.random.default_rng(0)
    findings = (placebo(rng) for _ in range(draws)) if callable(placebo) else islice(placebo, draws)
    rows = []
    for finding in findings:
        found = (judged := judge(finding, rule)).finding
        if isinstance(found, Fact):
            rows.append([judged == "supported"])
        else:
            shifted = (Interval(*(x + edge for x in found.interval)) for edge in rule.edges)
            rows.append([rule(interval, found.units) == "supported" for interval in shifted])
    if not rows:
        raise ValueError("the placebo gave no draws")
    return int(np.sum(rows, 0).max()), len(rows)


def shuffled(finding: Callable[[Array], Finding], values: ArrayLike, axis: int = -1) -> Draw:
    """The finding on `values` with the labels of one axis shuffled, alike for all rows."""
    array = as_numbers(values)
    return lambda rng: finding(array.take(rng.permutation(array.shape[axis]), axis))


def stand_ins(finding: Callable[[Array, Array], Finding], peers: ArrayLike) -> Iterator[Finding]:
    """The finding with each exchangeable peer in turn as the special one, against the others."""
    rows = as_numbers(peers, "peers")
    return (finding(row, np.delete(rows, place, 0)) for place, row in enumerate(rows))


def _drawn_again(effects: Array, rng: np.random.Generator) -> Array:
    """Rows from the population that these centred rows came from."""
    n = len(effects)
    if n >= ENOUGH_FOR_SKEW:
        return effects[rng.integers(0, n, n)]
    # So few rows would often be drawn all alike. Normal mixtures of them have the same spread.
    return np.tensordot(rng.normal(0, (n - 1) ** -0.5, (n, n)), effects, 1)


def redrawn(sample: Sample) -> Draw:
    """New units, and new levels of each crossed factor, drawn from the sample less its mean.

    It tries the interval on the real values' shape. It cannot show a factor that the design omits.
    """
    n = len(sample.names)
    centred = (sample - float(sample.values.mean())).changed(drawn=None, published=False)
    strata = np.zeros(n, dtype=np.intp) if sample.strata is None else sample.strata
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    starts = np.cumsum(sizes) - sizes

    def draw(rng: np.random.Generator) -> Sample:
        units = centred.take(order[starts[strata] + rng.integers(0, sizes[strata])], sample.names)
        effects = {k: _drawn_again(pseudovalues(f.without), rng) for k, f in units.factors.items()}
        values = np.clip(units.values + sum(e.mean(0) for e in effects.values()), *units.limits)
        factors = {
            name: replace(units.factors[name], without=values + means_without_each(e - e.mean(0)))
            for name, e in effects.items()
        }
        return units.changed(values=values, factors=factors)

    return draw
