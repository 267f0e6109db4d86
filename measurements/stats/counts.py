"""Counts over units whose own values are noisy."""

from typing import Literal

import numpy as np
from scipy import special

from paperclaims.measurements.stats.design import listed, phrases
from paperclaims.measurements.stats.estimate import Fact
from paperclaims.measurements.stats.sample import Sample, paired

SIGN_TEST = 0.05


def _most_of(n: int) -> int:
    """The fewest that a one-sided sign test calls more than half."""
    return int(np.sum(special.bdtrc(np.arange(n + 1) - 1, n, 0.5) >= SIGN_TEST))


def count(
    *samples: Sample, at_least: int | Literal["all", "most"] = "all", what: str = "are above 0"
) -> Fact:
    """Whether enough units are above 0 in every one of the samples. `what` words that for a reader.

    A count that falls short is contradicted only if the data rule it out.
    """
    each = paired(samples)
    for sample in each:
        sample.must_be("values")
    first, n = each[0], len(each[0].names)
    needed = n if at_least == "all" else _most_of(n) if at_least == "most" else at_least
    if not isinstance(needed, int | np.integer) or (needed == at_least and not 0 < needed <= n):
        raise ValueError(f'at_least must be "all", "most" or 1 to {n}, not {at_least!r}')
    margins = np.min([sample.values for sample in each], 0)
    lows, highs = np.stack([sample.unit_bands() for sample in each], 1)
    passing, wrong = margins > 0, (highs < 0).any(0)
    passed, names = int(passing.sum()), np.array(first.names)
    detail = f"{passed} of {n} {first.over} {what}"
    if at_least == "most":
        detail += f"; sign test p = {special.bdtrc(passed - 1, n, 0.5):.3f}"
        ruled_out = (margins < 0).sum() >= needed or 2 * wrong.sum() > n
    else:
        ruled_out = n - wrong.sum() < needed
        ruled_out |= needed == n and any(sample.mean.interval.high < 0 for sample in each)
    met = True if passed >= needed else False if ruled_out else None
    # One lucky draw of a factor that the units share can lift them all at once.
    shared = [sample for sample in each if sample.factors and 2 * needed > n]
    if met and not all(sample.mean.interval.low > 0 for sample in shared):
        met, detail = None, f"{detail}, but their mean is not resolved"
    if met is False and wrong.any():
        detail += f"; ruled out for {listed(names[wrong], 3)}"
    doubtful = passing & (lows <= 0).any(0)
    doubt = f"The interval holds 0 for {listed(names[doubtful], 3)}."
    return Fact(
        met,
        passed,
        detail,
        n,
        dict(zip(first.names, margins.tolist(), strict=True)),
        is_count=True,
        limited_to=phrases(first.limited_to, "" if at_least == "most" else f"these {first.over}"),
        fragile=phrases(first.fragile, doubt if met and doubtful.any() else ""),
    )
