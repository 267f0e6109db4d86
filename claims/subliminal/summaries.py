"""The paper's statistics that are not a mean over animals."""

import numpy as np
from scipy import special

from paperclaims.measurements.stats.estimate import Estimate, Fact
from paperclaims.stats import Sample, crossing


def depth_of_half_readout(curves: Sample) -> Estimate:
    """The first state at half the final r, as in the paper."""
    depths = np.linspace(0, 1, curves.values.shape[1])
    return crossing(curves.map(lambda r: r - r[..., -1:] / 2), depths)


def every_unit_rises(change: Sample) -> Fact:
    count, n = int((change.values > 0).sum()), len(change.names)
    return Fact(count == n, count, f"{count} of {n} rise", n, change.points)


def most_units_diverge(falling: Sample, rising: Sample) -> Fact:
    """A one-sided sign test at 0.05 on the units where the first falls and the second rises."""
    count, n = int(np.sum((falling.values < 0) & (rising.values > 0))), len(falling.names)
    p = float(special.bdtrc(count - 1, n, 0.5))
    return Fact(p < 0.05, count, f"{count} of {n} diverge; sign test p = {p:.3f}", n)
