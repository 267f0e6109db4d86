"""Detection rates for one family of organisms that share a quirk, as samples over its variants."""

from typing import Any

from measurements.stats.bootstrap import Sample
from measurements.stats.estimate import Fact


def own_is_lowest_everywhere(rates: dict[str, Sample]) -> Fact:
    margins = {
        variant: min(rates["base"].points[variant], rates["cross"].points[variant]) - own
        for variant, own in rates["own"].points.items()
    }
    count, n = sum(margin > 0 for margin in margins.values()), len(margins)
    return Fact(count == n, count, f"own is lowest in {count} of {n} variants", n, margins)


def family_table(rates: dict[str, Sample], **labels: str) -> list[dict[str, Any]]:
    """The data of the post's Figures 2 and 3."""
    return [
        {"oracle": role, "unit": variant, "value": value} | labels
        for role, sample in rates.items()
        for variant, value in sample.points.items()
    ]
