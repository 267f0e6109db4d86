"""What the executor takes: token sequences with changes at exact places, and what to read."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from paperclaims.measurements.engine.tree import Ids

How = Literal["zero", "set", "add", "remove", "inject"]


@dataclass(frozen=True, eq=False)
class Source:
    """Item i is the mean over `runs` of each one's value at its `positions[i]`."""

    runs: tuple["Run", ...]
    positions: tuple[Ids, ...]


@dataclass(frozen=True, eq=False)
class Given:
    """Items that are known beforehand."""

    vectors: Any  # float32, [item, channel]
    strength: float = 1  # of an injection


class Change(NamedTuple):
    """`positions[i]` is written with item `items[i]` of `value`."""

    layer: int
    part: str
    positions: Ids
    units: Ids | None  # heads or neurons; None is all
    how: How
    value: Source | Given | None
    items: Ids


class Run(NamedTuple):
    """One forward pass. Changes to the same place apply in order."""

    ids: Ids
    changes: tuple[Change, ...] = ()


class Row(NamedTuple):
    """What one row of an answer reads."""

    run: Run
    positions: Ids
    layers: Ids
    part: str = "resid"
    scored: int = 0  # how many of the run's last positions give their logits
    units: Ids | None = None
    keys: Ids | None = None  # the positions attended to, for a pattern


def moment(layer: int, part: str) -> int:
    """When a value exists: even between blocks, and odd inside one."""
    return 2 * layer + (part != "resid")
