"""Samples in which each unit's value is itself a statistic over shared items, such as numbers."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from paperclaims.measurements.stats import design
from paperclaims.measurements.stats.design import Crossed, Factor
from paperclaims.measurements.stats.estimate import UNLIMITED, Array, Limits
from paperclaims.measurements.stats.published import in_batches, second_factor_counts
from paperclaims.measurements.stats.sample import Sample, quietly

# `refitted` computes its statistic once for each level, so its time grows with their square.
MOST_LEVELS = 5000


def _crossed_with(sample: Sample, crossed: Crossed, without: Array) -> Sample:
    if len(sample.names) != without.shape[1]:
        raise ValueError(f"{sample.over} repeat, and each needs a name of its own here")
    ((name, levels),) = design.levels_of(crossed, [len(without)], sample.over).items()
    return sample.changed(factors={name: Factor(levels, without)})


def standardised(x: Array) -> Array:
    """To mean 0 and variance 1 on the last axis. What is constant up to rounding becomes 0."""
    centred = x - x.mean(-1, keepdims=True)
    spread = np.sqrt((centred**2).mean(-1, keepdims=True))
    is_constant = spread <= 1e-6 * np.abs(x).max(-1, keepdims=True)
    return np.asarray(centred / np.where(is_constant, np.inf, spread))


@quietly
def correlations(
    names: Iterable[Any],
    x: ArrayLike,
    y: ArrayLike,
    over: str = "units",
    *,
    crossed: Crossed,
    published: bool = False,
) -> Sample:
    """Each unit's Pearson r over the last axis, which is the factor `crossed`.

    `x` and `y` broadcast to [unit, ..., item]. r is 0 where either side is constant.
    """
    a, b = design.as_numbers(x, "x"), design.as_numbers(y, "y")
    if max(a.ndim, b.ndim) < 2 or a.shape[-1:] != b.shape[-1:] or a.shape[-1] < 4:
        raise ValueError(
            f"x and y must be [unit, item], with 4 items or more, not {a.shape} and {b.shape}"
        )
    a, b, n = standardised(a), standardised(b), a.shape[-1]
    products, weight = a * b, 1 / (n - 1)
    r = products.mean(-1)
    # Leaving out an item takes its product from the sum of products, and its square from each sum
    # of squares. If that item was all of a side's spread, the rest is constant.
    rests = [1 - weight * side**2 for side in (a, b)]
    scales = [np.where(rest < 1e-9, 0, 1 / np.sqrt(rest)) for rest in rests]
    without = (r[..., None] - weight * products) * scales[0] * scales[1]
    sample = Sample(names, r, over, limits=(-1, 1), published=published)
    return _crossed_with(sample, crossed, np.ascontiguousarray(np.moveaxis(without, -1, 0)))


@quietly
def refitted(
    names: Iterable[Any],
    statistic: Callable[[Array], Array],
    over: str = "units",
    *,
    crossed: dict[str, Iterable[Any]],
    limits: Limits = UNLIMITED,
    published: bool | str = False,
) -> Sample:
    """Any smooth statistic over the levels of one shared factor, such as a regression coefficient.

    `statistic` takes weights [fit, level], where 0 leaves a level out, and gives [fit, unit, ...].
    """
    if not isinstance(crossed, dict) or len(crossed) != 1:
        raise ValueError("crossed must give one factor and its levels, as in {'pairs': range(128)}")
    ((name, levels),) = ((name, design.labels(levels)) for name, levels in crossed.items())
    if not 2 <= (size := len(levels)) <= MOST_LEVELS:
        raise ValueError(f"{size:,} {name}: refitting takes 2 to {MOST_LEVELS:,}. Group them")
    if isinstance(published, str) and published != name:
        raise ValueError(f"published={published!r} is not a crossed factor")
    whole = statistic(np.ones((1, size)))
    if np.ndim(whole) < 2 or len(whole) != 1:
        raise ValueError(
            f"the statistic must give [fit, unit], and gave {np.shape(whole)} for one fit"
        )
    sample = Sample(names, whole[0], over, limits=limits, published=bool(published))
    drawn = cache(lambda: in_batches(statistic, second_factor_counts(size)))
    return _crossed_with(sample, {name: levels}, in_batches(statistic, 1 - np.eye(size))).changed(
        kind="numbers", limits=limits, drawn=drawn if published == name else None
    )
