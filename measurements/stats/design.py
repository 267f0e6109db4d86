"""What a sample varies over, and the checks on how a user describes it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from paperclaims.measurements.stats.estimate import Array
from paperclaims.measurements.stats.intervals import Codes

# A factor's name, several names, or names with the labels of their levels.
Crossed = str | Sequence[str] | Mapping[str, Iterable[Any]]
Phrases = str | Iterable[str]


@dataclass(frozen=True)
class Factor:
    """Something besides the units that all units share, such as prompts or seeds."""

    levels: tuple[str, ...]
    without: Array  # [level, unit, ...]: the sample's values with each level left out
    used: int | None = None  # where the levels are only peers: how many the values rest on


def phrases(*groups: Phrases) -> tuple[str, ...]:
    """Each once, in order."""
    each = (p for group in groups for p in ([group] if isinstance(group, str) else group))
    return tuple(dict.fromkeys(filter(None, each)))


def listed(words: Iterable[str], most: int = 5) -> str:
    words = list(words)
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def labels(names: Iterable[Any]) -> tuple[str, ...]:
    return tuple(map(str, names))


def as_numbers(values: ArrayLike, what: str = "values") -> Array:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        return np.asarray(values).astype(float)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{what} must be real numbers, in rows of one length: {error}") from None


def codes_of(names: Iterable[Any]) -> tuple[list[str], Codes]:
    """The distinct names in order of appearance, and each row's place among them."""
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(str(name), len(places)) for name in names], dtype=np.intp)
    return list(places), codes


def means_by_name(rows: Array, codes: Codes, units: int) -> Array:
    if len(rows) == units:
        return rows
    sums = np.zeros((units, *rows.shape[1:]))
    np.add.at(sums, codes, rows)
    return np.asarray((sums.T / np.bincount(codes)).T)


def strata_by_name(strata: Iterable[Any], codes: Codes, units: int) -> Codes:
    rows, found = codes_of(strata)[1], np.zeros(units, dtype=np.intp)
    if len(rows) != len(codes):
        raise ValueError(f"strata has {len(rows)} labels for {len(codes)} rows: give one a row")
    found[codes] = rows
    if (found[codes] != rows).any():
        raise ValueError(
            "a unit lies in two strata. Give each row its own name, or make the strata an axis "
            "of the values and average over it"
        )
    return found


def levels_of(crossed: Crossed, shape: Sequence[int], over: str) -> dict[str, tuple[str, ...]]:
    """`shape` is that of the axes that the factors name, in order."""
    names = [crossed] if isinstance(crossed, str) else list(crossed)
    if len({over, *names}) <= len(names):
        raise ValueError(f"each factor needs a name of its own, not {listed([over, *names])}")
    if len(names) > len(shape):
        raise ValueError(
            f"the values need an axis for each of {listed([over, *names])}, in that order, "
            f"and have {len(shape) + 1}"
        )
    found = {}
    for name, size in zip(names, shape, strict=False):
        found[name] = labels(crossed[name] if isinstance(crossed, Mapping) else range(size))
        if len(found[name]) != size or not size:
            raise ValueError(f"{len(found[name])} {name} for an axis of {size} values")
        if repeated := [level for level, times in Counter(found[name]).items() if times > 1]:
            raise ValueError(f"{name} repeats {listed(repeated)}: average the repeats first")
    return found


def means_without_each(cells: Array) -> Array:
    """Along the first axis."""
    return np.asarray((cells.sum(0) - cells) / (len(cells) - 1))
