"""Values by unit, with the factors that they vary over. docs/samples.md shows their use."""

import copy
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from paperclaims.measurements.stats import design, intervals
from paperclaims.measurements.stats import published as bootstrap
from paperclaims.measurements.stats.design import Crossed, Factor, Phrases, listed, phrases
from paperclaims.measurements.stats.estimate import (
    TAIL,
    UNLIMITED,
    Array,
    Estimate,
    Interval,
    Limits,
    Share,
)
from paperclaims.measurements.stats.intervals import Codes, Part, Solution

# "outcomes" are yes-or-no values, one a unit, and their sums and differences. A "rate" averages
# outcomes within a unit, and a "contrast" is a sum or difference of rates.
Kind = Literal["numbers", "outcomes", "rate", "contrast"]
# Up to this many units, each is left out in turn for the fragile mark.
FEW_UNITS = 32
# NaN marks a value that is unknown, and leaves the verdict inconclusive with no warning needed.
quietly = np.errstate(all="ignore")


def _are_outcomes(given: ArrayLike, rows: Array) -> bool:
    # Floats that are all 0 may be a measurement that did nothing, which must support nothing.
    whole = np.asarray(given).dtype.kind in "biu"
    return bool(np.isin(rows, (0, 1)).all() and (whole or rows.any()))


def _are_paired_outcomes(rows: Array) -> bool:
    return bool(np.isin(rows, (-1, 0, 1)).all() and (rows < 0).any() and np.ptp(rows))


class Sample:
    """One value, or one curve, for each unit.

    `values` has a row for each name, then an axis for each `crossed` factor, then those of a curve.
    Rows with one name are one unit. `strata` gives each row's fixed group. `rate` says that the
    values are shares of yes-or-no trials, as booleans are, and `limits` gives any other range.
    `published` asks for the percentile bootstrap too, and may name a crossed factor to resample.
    """

    __array_ufunc__ = None  # so that a NumPy number times a sample comes here

    @quietly
    def __init__(
        self,
        names: Iterable[Any],
        values: ArrayLike,
        over: str = "units",
        *,
        crossed: Crossed = (),
        strata: Iterable[Any] | None = None,
        rate: bool = False,
        limits: Limits = UNLIMITED,
        limited_to: Phrases = (),
        fragile: Phrases = (),
        published: bool | str = False,
    ) -> None:
        self.names, codes = design.codes_of(names)
        rows, n = design.as_numbers(values), len(self.names)
        if rows.ndim == 0:
            raise ValueError(f"a sample needs one value for each name, not the one number {rows}")
        if len(codes) != len(rows):
            raise ValueError(f"{len(codes)} names for {len(rows)} values")
        if np.shape(limits) != (2,) or not limits[0] < limits[1]:
            raise ValueError(f"limits must be (lowest, highest), not {limits}")
        limits = limits[0], limits[1]
        levels = design.levels_of(crossed, rows.shape[1:], over)
        self.kind: Kind = "numbers"
        if rate or (limits in (UNLIMITED, (0, 1)) and _are_outcomes(values, rows)):
            self.kind, limits = "rate", (0, 1)
        elif limits == UNLIMITED and _are_paired_outcomes(rows):
            self.kind, limits = "contrast", (-1, 1)
        # Rounding may put a correlation or a probability just outside.
        if len(outside := rows[(rows < limits[0] - 1e-6) | (rows > limits[1] + 1e-6)]):
            raise ValueError(f"the value {outside[0]:g} lies outside the limits {limits}")
        cells = design.means_by_name(np.clip(rows, *limits), codes, n)
        axes = tuple(range(1, len(levels) + 1))
        self.values: Array = cells.mean(axes)
        if self.kind != "numbers" and (self.values % 1 == 0).all():
            self.kind = "outcomes"
        self.over, self.limits, self.published = over, limits, bool(published)
        self.strata = None if strata is None else design.strata_by_name(strata, codes, n)
        by_level = {
            name: np.moveaxis(cells.mean(tuple(set(axes) - {axis})), 1, 0)
            for axis, name in enumerate(levels, 1)
        }
        self.factors = {
            name: Factor(levels[name], design.means_without_each(each))
            for name, each in by_level.items()
            if len(each) > 1
        }
        single = [f"one of the {name}" for name in levels if name not in self.factors]
        self.limited_to, self.fragile = phrases(limited_to, single), phrases(fragile)
        # The values under each of the bootstrap's draws of a crossed factor, made when asked for.
        self.drawn: Callable[[], Array] | None = None
        if isinstance(published, str) and published not in levels:
            raise ValueError(f"published={published!r} is not a crossed factor")
        if isinstance(published, str) and (size := len(each := by_level[published])) > 1:
            self.drawn = lambda: np.tensordot(bootstrap.second_factor_counts(size), each, 1) / size

    def changed(self, **fields: Any) -> "Sample":
        """A copy with other fields, unchecked: for the functions that build samples."""
        other = copy.copy(self)
        vars(other).pop("mean", None)
        vars(other).update(fields)
        return other

    def __repr__(self) -> str:
        return f"Sample of {self.layout}"

    @property
    def layout(self) -> str:
        crossed = [f"{f.used or len(f.levels):,} {name}" for name, f in self.factors.items()]
        strata = "" if self.strata is None else f" in {len(set(self.strata))} fixed strata"
        shared = f" crossed with {listed(crossed)}" if crossed else ""
        return f"{len(self.names):,} {self.over}{strata}{shared}"

    @property
    def points(self) -> dict[str, float]:
        return dict(zip(self.names, self.values.tolist(), strict=True))

    # Designs

    def noting(self, *, limited_to: Phrases = (), fragile: Phrases = ()) -> "Sample":
        """With words for every result that rests on this sample."""
        return self.changed(
            limited_to=phrases(self.limited_to, limited_to), fragile=phrases(self.fragile, fragile)
        )

    def published_as(self, values: ArrayLike) -> "Sample":
        """With the units' values by the paper's own estimator, for `as_published` to resample."""
        theirs = design.as_numbers(values)
        if theirs.shape != self.values.shape:
            raise ValueError(f"give values of the shape {self.values.shape}, not {theirs.shape}")
        shape = (bootstrap.CROSSED_RESAMPLES, *theirs.shape)
        return self.changed(published=True, drawn=lambda: np.broadcast_to(theirs, shape))

    def fixing(self, factor: str) -> "Sample":
        """For just these levels of a crossed factor, which the result then says."""
        if factor not in self.factors:
            raise ValueError(f"{factor!r} is not a crossed factor of this {self!r}")
        others = {name: f for name, f in self.factors.items() if name != factor}
        return self.changed(factors=others).noting(limited_to=f"these {factor}")

    def with_luck(self, factor: str, peers: ArrayLike, *, used: int = 1) -> "Sample":
        """Add a factor whose spread these values cannot show, as when they all used one seed.

        `peers` is [peer] or [peer, unit]: what other levels of that factor score. `used` is the
        number of levels that these values average.
        """
        scores = design.as_numbers(peers, "peers")
        if scores.ndim == 0 or len(scores) < 2 or scores.shape[1:] not in ((), self.values.shape):
            raise ValueError(
                f"peers must be [peer] or [peer, unit], with two peers or more, not {scores.shape}"
            )
        if factor in (self.over, *self.factors) or used < 1:
            raise ValueError(f"luck needs a new factor and used >= 1, not {factor!r} and {used}")
        size = len(scores)
        luck = (scores - scores.mean(0)).reshape(
            scores.shape + (1,) * (self.values.ndim + 1 - scores.ndim)
        )
        without = self.values - luck * np.sqrt(size / used) / (size - 1)
        added = Factor(design.labels(range(size)), without, used)
        return self.changed(factors=self.factors | {factor: added})

    def take(self, places: Codes, names: list[str]) -> "Sample":
        """The units at these places, under these names."""
        drawn = self.drawn
        return self.changed(
            names=names,
            values=self.values[places],
            strata=None if self.strata is None else self.strata[places],
            factors={k: replace(f, without=f.without[:, places]) for k, f in self.factors.items()},
            drawn=drawn and (lambda: drawn()[:, places]),
        )

    def without(self, place: int) -> "Sample":
        names = self.names.copy()
        del names[place]
        return self.take(np.delete(np.arange(len(self.names)), place), names)

    def only(self, names: Iterable[Any]) -> "Sample":
        """These units, in this order."""
        places, wanted = {name: i for i, name in enumerate(self.names)}, design.codes_of(names)[0]
        if absent := [name for name in wanted if name not in places]:
            raise ValueError(f"the sample has no {listed(absent)} among its {self.over}")
        return self.take(np.array([places[name] for name in wanted], dtype=np.intp), wanted)

    # Curves and arithmetic

    @classmethod
    def curves(cls, points: Sequence["Sample"]) -> "Sample":
        """Samples of the same units, joined into a curve for each unit."""
        joined = combine(lambda *values: np.stack(values, -1), *points)
        lows, highs = zip(*(point.limits for point in points), strict=True)
        return joined.changed(limits=(min(lows), max(highs)))

    def map(self, function: Callable[[Array], Array], *, limits: Limits = UNLIMITED) -> "Sample":
        """Of each unit's value or curve. The function gets any leading axes, so use `axis=-1`."""
        return combine(function, self, limits=limits)

    def at(self, point: int) -> "Sample":
        """One point of each unit's curve."""
        self.must_be("curves")
        return self.map(lambda x: x[..., point], limits=self.limits).changed(kind=self.kind)

    def _scaled(self, scale: float, shift: float) -> "Sample":
        if not scale:
            return self.map(lambda x: 0 * x + shift)
        low, high = sorted(scale * limit + shift for limit in self.limits)
        return self.map(lambda x: scale * x + shift, limits=(low, high)).changed(kind=self.kind)

    def _pointwise(self, operation: Callable[[Any, Any], Any], other: object) -> "Sample":
        if not isinstance(other, Sample):
            return self.map(lambda x: operation(x, _number(other)))
        if self.values.shape[1:] != other.values.shape[1:]:
            shapes = f"{self.values.shape[1:]} and {other.values.shape[1:]}"
            raise ValueError(f"cannot pair curves of the shapes {shapes}")
        return combine(operation, self, other)

    def __add__(self, other: "Sample | float") -> "Sample":
        if not isinstance(other, Sample):
            return self._scaled(1, _number(other))
        kinds = {self.kind, other.kind}
        kind = (
            "numbers" if "numbers" in kinds else "outcomes" if kinds == {"outcomes"} else "contrast"
        )
        limits = self.limits[0] + other.limits[0], self.limits[1] + other.limits[1]
        return self._pointwise(operator.add, other).changed(kind=kind, limits=limits)

    def __mul__(self, other: "Sample | float") -> "Sample":
        if isinstance(other, Sample):
            return self._pointwise(operator.mul, other)
        return self._scaled(_number(other), 0)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Sample":
        return self._scaled(-1, 0)

    def __sub__(self, other: "Sample | float") -> "Sample":
        return self + (-other if isinstance(other, Sample) else -_number(other))

    def __rsub__(self, other: float) -> "Sample":
        return -self + other

    def __truediv__(self, other: "Sample | float") -> "Sample":
        """Each unit's own ratio. `ratio` gives that of the means."""
        if isinstance(other, Sample):
            return self._pointwise(operator.truediv, other)
        return self._scaled(1 / _number(other), 0)

    def __rtruediv__(self, other: float) -> "Sample":
        return self.map(lambda x: _number(other) / x)

    def __pow__(self, power: float) -> "Sample":
        return self._pointwise(operator.pow, power)

    def __abs__(self) -> "Sample":
        return self.map(np.abs, limits=(0, max(map(abs, self.limits))))

    def __gt__(self, other: "Sample | float") -> "Sample":
        """Yes or no for each unit, as measured: the result is limited to the crossed levels."""
        lead = self - other
        for factor in list(lead.factors):
            lead = lead.fixing(factor)
        hits = lead.map(lambda x: np.where(np.isnan(x), np.nan, x > 0), limits=(0, 1))
        return hits.changed(kind="outcomes")

    def __lt__(self, other: "Sample | float") -> "Sample":
        return -self > (-other if isinstance(other, Sample) else -_number(other))

    def __bool__(self) -> bool:
        raise TypeError("a sample is neither true nor false: use judge(sample, rule), or .values")

    # Intervals

    def must_be(self, shape: Literal["values", "curves"]) -> None:
        if shape == "values" and self.values.ndim > 1:
            raise ValueError(
                f"each unit has {self.values.shape[1:]} values, and this needs one. Name that axis "
                "with crossed=, or reduce each curve with .at(point) or .map(function)"
            )
        if shape == "curves" and self.values.ndim == 1:
            raise ValueError("each unit has one value, and this needs a curve")

    @property
    def _is_exact(self) -> bool:
        """Differences of rates get the t interval, unless they show too little spread for it."""
        if self.kind == "numbers" or self.values.ndim > 1 or not np.isfinite(self.values).all():
            return False
        return self.kind != "contrast" or bool(
            np.isclose(self.values, 0).mean() >= 0.5 or np.ptp(self.values) < 1e-12
        )

    @quietly
    def parts(self) -> list[Part]:
        """Each factor's part in the interval of the mean, the units' first."""
        units = intervals.units_part(self.over, self.values, self.strata)
        return [
            intervals.made_exact(units, self.values, self.limits) if self._is_exact else units,
            *(
                replace(
                    intervals.crossed_part(name, factor.without.mean(1)),
                    overlap=intervals.interaction(factor.without, self.strata),
                )
                for name, factor in self.factors.items()
            ),
        ]

    @quietly
    def solve(self) -> Solution:
        value = float(self.values.sum() / len(self.values))
        if len(self.values) < 3:
            return intervals.no_interval(value)
        return intervals.solution(value, self.parts(), self.limits)

    def resampled_means(self, resamples: int) -> Array:
        return bootstrap.resampled_means(self.values, self.drawn and self.drawn(), resamples)

    @cached_property
    def mean(self) -> Estimate:
        self.must_be("values")
        exact = len(self.names) and self._is_exact
        method = "exact bounds for rates" if exact else "t interval, corrected for skew"
        resample = partial(self.resampled_means, bootstrap.RESAMPLES)
        return replace(estimate(Sample.solve, [self], method, resample), points=self.points)

    @quietly
    def band(self) -> Array:
        """[3, ...]: the mean and the ends of its interval, at each point of the curves."""
        mean = self.values.mean(0)
        if len(self.names) < 3:
            return np.stack([mean, mean * np.nan, mean * np.nan])
        return np.stack([mean, *intervals.ends(mean, self.parts(), self.limits)])

    @quietly
    def unit_bands(self) -> Array:
        """[2, unit]: the ends of each unit's own interval, over the crossed factors. Else NaN."""
        if not self.factors:
            return np.full((2, *self.values.shape), np.nan)
        parts = [intervals.crossed_part(name, f.without) for name, f in self.factors.items()]
        return intervals.ends(self.values, parts, self.limits)


def _number(other: object) -> float:
    if not isinstance(other, Real):
        raise TypeError(
            f"a sample combines with a number or another sample, not {type(other).__name__}. "
            "Give values for each unit as Sample(names, values)"
        )
    return float(other)


def paired(samples: Sequence[Sample]) -> list[Sample]:
    """With the first one's order of units, and the factors of all."""
    if not samples or not all(isinstance(sample, Sample) for sample in samples):
        given = listed(type(sample).__name__ for sample in samples) or "nothing"
        raise TypeError(f"this takes samples, not {given}. Use Sample(names, values)")
    first, factors = samples[0], dict[str, Factor]()
    for sample in samples:
        if sample.names != first.names and (odd := set(sample.names) ^ set(first.names)):
            raise ValueError(
                f"cannot pair the samples: only one of them has {listed(sorted(odd))}. "
                "Keep the shared units with .only(names)"
            )
        for name, factor in sample.factors.items():
            if factors.setdefault(name, factor).levels != factor.levels:
                raise ValueError(
                    f"cannot pair the samples: their {name} differ. Give the same ones in the "
                    "same order, or name the two factors differently if they are independent"
                )
    ordered = [s if s.names == first.names else s.only(first.names) for s in samples]
    shared = {
        "strata": next((s.strata for s in ordered if s.strata is not None), None),
        "limited_to": phrases(*(s.limited_to for s in samples)),
        "fragile": phrases(*(s.fragile for s in samples)),
        "published": any(s.published for s in samples),
    }

    def factor_of(sample: Sample, name: str) -> Factor:
        unmoved = np.broadcast_to(sample.values, (len(factors[name].levels), *sample.values.shape))
        return sample.factors.get(name, replace(factors[name], without=unmoved))

    return [s.changed(factors={k: factor_of(s, k) for k in factors}, **shared) for s in ordered]


def combine(function: Callable[..., Array], *samples: Sample, limits: Limits = UNLIMITED) -> Sample:
    """A function of each unit's values in several samples. It gets arrays with any leading axes."""
    each = paired(samples)
    first = each[0]

    @quietly
    def apply(arrays: Sequence[Array], leading: int) -> Array:
        found = design.as_numbers(function(*arrays), "the function's results")
        if found.shape[:leading] != arrays[0].shape[:leading]:
            raise ValueError(
                f"the function turned the shape {arrays[0].shape} into {found.shape}. It must "
                "keep each unit's value apart: reduce curves with axis=-1"
            )
        return found

    def drawn() -> Array:
        shape = (bootstrap.CROSSED_RESAMPLES,)
        draws = [
            s.drawn() if s.drawn else np.broadcast_to(s.values, shape + s.values.shape)
            for s in each
        ]
        return apply(draws, 2)

    return first.changed(
        values=apply([s.values for s in each], 1),
        factors={
            name: replace(factor, without=apply([s.factors[name].without for s in each], 2))
            for name, factor in first.factors.items()
        },
        drawn=drawn if any(s.drawn for s in each) else None,
        kind="numbers",
        limits=limits,
    )


def _worth_leaving_out(samples: Sequence[Sample]) -> list[int]:
    """Among many units: those at the ends, which move an interval most, and a few between."""
    if (n := len(samples[0].names)) <= FEW_UNITS:
        return list(range(n))
    ranks = [0, 1, 2, n // 10, n // 4, -n // 4, -n // 10, -3, -2, -1]
    sizes = (sample.values.reshape(n, -1).sum(1) for sample in samples)
    return sorted({int(unit) for size in sizes for unit in np.argpartition(size, ranks)[ranks]})


@quietly
def estimate(
    solve: Callable[..., Solution],
    samples: Sequence[Sample],
    method: str,
    resample: Callable[[], Array] | None = None,
) -> Estimate:
    """`solve` takes the paired samples. `resample` gives the statistic on the bootstrap's draws."""
    first, found = samples[0], solve(*samples)
    n, interval = len(first.names), found.with_tail(TAIL)

    @quietly
    def without(unit: int) -> Interval:
        return solve(*(sample.without(unit) for sample in samples)).with_tail(TAIL)

    def without_each() -> dict[str, Interval]:
        return {first.names[unit]: without(unit) for unit in _worth_leaving_out(samples)}

    def published() -> Interval:
        assert resample
        return bootstrap.percentile(interval.value, resample())

    sizes = {first.over: n} | {name: f.used or len(f.levels) for name, f in first.factors.items()}
    shares = intervals.shares(found.parts)
    is_published = resample and first.published and 3 <= n <= bootstrap.MOST_UNITS
    return Estimate(
        interval,
        n,
        f"{method}, over {first.layout}",
        factors={k: shares.get(k, Share(0, 0, 0))._replace(levels=v) for k, v in sizes.items()},
        limited_to=phrases(first.limited_to, "" if first.strata is None else "these strata"),
        fragile=first.fragile,
        with_tail=quietly(found.with_tail),
        without_each=cache(without_each),
        published=cache(quietly(published)) if is_published else None,
    )
