"""What a rule judges: an estimate with its interval, or a fact that is met or not."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:+.4f} [{self.low:+.4f}, {self.high:+.4f}]"


@dataclass(frozen=True)
class Estimate:
    interval: Interval
    units: int
    method: str
    points: dict[str, float] = field(default_factory=dict)  # the per-unit values
    rivals: dict[str, Interval] = field(default_factory=dict)  # other fair intervals, by name


@dataclass(frozen=True)
class Fact:
    """A count or bound, for the rule `holds`."""

    met: bool
    value: float | None
    detail: str
    units: int | None = None  # None for a bound that rests on no sample
    points: dict[str, float] = field(default_factory=dict)
    is_noise: bool = False  # the value is rounding error, which no baseline can pin
