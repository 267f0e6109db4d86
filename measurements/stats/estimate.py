"""What a rule judges: an estimate with its interval, or a fact that is met or not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Limits = tuple[float, float]
UNLIMITED = (-np.inf, np.inf)
# The chance that the truth lies beyond one end of an interval.
TAIL = 0.025
FEWEST_UNITS = 4


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:+.4f} [{self.low:+.4f}, {self.high:+.4f}]"


class Share(NamedTuple):
    """How much one factor adds to an estimate's uncertainty. Each kind of share sums to 1."""

    levels: int
    of_variance: float
    of_width: float  # of its square. Few levels widen an interval beyond their variance


@dataclass(frozen=True, repr=False)
class Estimate:
    """The fields that are functions cost time, so they run only for a result that shows them."""

    interval: Interval
    units: int
    method: str
    points: dict[str, float] = field(default_factory=dict)  # the per-unit values
    factors: dict[str, Share] = field(default_factory=dict)  # those it generalises over
    limited_to: tuple[str, ...] = ()
    fragile: tuple[str, ...] = ()
    with_tail: Callable[[float], Interval] | None = None  # the interval at another confidence
    without_each: Callable[[], dict[str, Interval]] = dict  # by the unit that is left out
    published: Callable[[], Interval] | None = None

    @property
    def main_factor(self) -> str:
        """The one with most variance."""
        varying = {name: s.of_variance for name, s in self.factors.items() if s.of_variance > 0}
        return max(varying, key=varying.__getitem__, default="")

    def __repr__(self) -> str:
        return f"{self.interval} ({self.method})"


@dataclass(frozen=True)
class Fact:
    """A count or bound, for the rule `holds`."""

    met: bool | None  # None: the data neither show it nor rule it out
    value: float | None
    detail: str
    units: int | None = None  # None for a bound that rests on no sample
    points: dict[str, float] = field(default_factory=dict)
    is_noise: bool = False  # the value is rounding error, which no baseline can pin
    is_count: bool = False  # the value is a count of the units
    limited_to: tuple[str, ...] = ()
    fragile: tuple[str, ...] = ()
