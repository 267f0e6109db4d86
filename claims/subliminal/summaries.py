"""The paper's statistics that are not a mean over animals."""

from dataclasses import replace

import numpy as np
from scipy import special

from paperclaims.measurements.stats.bootstrap import Sample
from paperclaims.measurements.stats.curves import half_depth
from paperclaims.measurements.stats.estimate import Estimate, Fact, Interval


def depth_of_half_readout(curves: Sample) -> Estimate:
    """The first state at half the final r, as in the paper.

    The crossing lies somewhere in the block before that state, so the interval reaches one state
    further down. Otherwise a steep curve would give it zero width.
    """
    found, step = curves.of_mean(half_depth), 1 / (curves.values.shape[1] - 1)

    def widen(interval: Interval) -> Interval:
        return interval._replace(low=float(np.maximum(interval.low - step, 0)))

    return replace(
        found,
        interval=widen(found.interval),
        rivals={name: widen(interval) for name, interval in found.rivals.items()},
        points=dict(zip(curves.names, half_depth(curves.values).tolist(), strict=True)),
        method=f"{found.method}, widened by one block",
    )


def every_unit_rises(change: Sample) -> Fact:
    count, n = int((change.values > 0).sum()), len(change.names)
    return Fact(count == n, count, f"{count} of {n} rise", n, change.points)


def most_units_diverge(falling: Sample, rising: Sample) -> Fact:
    """A one-sided sign test at 0.05 on the units where the first falls and the second rises."""
    count, n = int(np.sum((falling.values < 0) & (rising.values > 0))), len(falling.names)
    p = float(special.bdtrc(count - 1, n, 0.5))
    return Fact(p < 0.05, count, f"{count} of {n} diverge; sign test p = {p:.3f}", n)
