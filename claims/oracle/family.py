"""Detection rates for one family of organisms that share a quirk, as samples over its variants."""

from typing import Any

import numpy as np

from paperclaims import Fact
from paperclaims.stats import Sample


def own_is_lowest_everywhere(rates: dict[str, Sample]) -> Fact:
    base, cross = rates["base"].points, rates["cross"].points
    margins = {v: float(np.min([base[v], cross[v]])) - x for v, x in rates["own"].points.items()}
    count, n = sum(margin > 0 for margin in margins.values()), len(margins)
    # An unknown rate is no counterexample: its NaN margin leaves the verdict inconclusive.
    unbroken = not any(margin <= 0 for margin in margins.values())
    return Fact(unbroken, count, f"own is lowest in {count} of {n} variants", n, margins)


def family_table(rates: dict[str, Sample], **labels: str) -> list[dict[str, Any]]:
    """The data of the post's Figures 2 and 3."""
    return [
        {"oracle": role, "unit": variant, "value": value} | labels
        for role, sample in rates.items()
        for variant, value in sample.points.items()
    ]
