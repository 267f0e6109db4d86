"""From bound edits to runs: one for each prompt and each cell of the grid that `each` spans."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from paperclaims.measurements.engine.closed import as_tuple
from paperclaims.measurements.engine.edits import Ablate, Add, Edit, Patch, PathPatch
from paperclaims.measurements.engine.places import INDICES, At, Each, PerPrompt
from paperclaims.measurements.engine.runs import Change, Given, How, Run, Source, moment
from paperclaims.measurements.engine.tree import Ids

# Cells and sources that are kept for reuse. A grid may have millions.
REMEMBERED = 1 << 14


class Axis(NamedTuple):
    name: str
    place: int  # which `At` it belongs to
    values: Ids


class Spot(NamedTuple):
    """An `At` in one cell."""

    part: str
    layers: Ids
    position: Any
    units: Ids | None


def places_of(edits: Sequence[Edit]) -> list[At]:
    return [at for edit in edits for at in (*edit.at, *edit.others)]


class Grid:
    def __init__(self, places: Sequence[At]) -> None:
        self.places = places
        self.axes = [
            Axis(index, number, value.values)
            for index in INDICES
            for number, at in enumerate(places)
            if isinstance(value := getattr(at, index), Each)
        ]
        self.shape = tuple(len(axis.values) for axis in self.axes)
        self.cells = prod(self.shape)

    def spots(self, cell: int) -> list[Spot]:
        found = [at.fields for at in self.places]
        for axis in reversed(self.axes):
            cell, number = divmod(cell, len(axis.values))
            found[axis.place][axis.name] = axis.values[number]
        return [
            Spot(part, as_tuple(layer), position, None if units is None else as_tuple(units))
            for part, layer, position, head, neuron in (fields.values() for fields in found)
            for units in [neuron if head is None else head]
        ]


def resolve(position: Any, prompt: int, length: int, *, donor: bool = False) -> Ids:
    """The positions, from 0, in the prompt or the donor of this number."""
    if position is None:
        return tuple(range(length))
    if isinstance(position, PerPrompt):
        position = ((donor and position.donors) or position.values)[prompt]
    return tuple(at % length for at in as_tuple(position))


Cells = dict[int, int]  # for each position written, the item that it takes


class Runs:
    """Makes each run on demand. Equal values are one object, so that runs can share nodes.

    With `reads_last`, nothing but the last position of a run is read.
    """

    def __init__(
        self,
        prompts: Sequence[Ids],
        edits: Sequence[Edit],
        grid: Grid,
        blocks: int,
        reads_last: bool = False,
    ) -> None:
        self.prompts, self.edits, self.blocks, self.reads_last = prompts, edits, blocks, reads_last
        self.spots = lru_cache(REMEMBERED)(grid.spots)
        self._source = lru_cache(REMEMBERED)(Source)
        self._values: dict[Any, Any] = {}

    def run(self, cell: int, prompt: int, more: Ids = ()) -> Run:
        """`more` follows the prompt, and is reached by the edits that name no position."""
        ids, changes = self.prompts[prompt] + more, list[Change]()
        spots = iter(self.spots(cell))
        for number, edit in enumerate(self.edits):
            at, others = ([next(spots) for _ in places] for places in (edit.at, edit.others))
            if isinstance(edit, PathPatch):
                changes += self._path(number, at, others, prompt, Run(ids, tuple(changes)))
                continue
            for spot in at:
                how, value = self._value(number, spot, prompt)
                cells = self._cells(spot, prompt, len(ids), numbered=how == "set")
                if others:
                    changes += self._sparing(spot, others, prompt, len(ids), cells, how, value)
                else:
                    changes += _changes(spot, cells, how, value)
        return Run(ids, tuple(changes))

    def _cells(self, spot: Spot, prompt: int, length: int, numbered: bool = False) -> Cells:
        own = length if spot.position is None else len(self.prompts[prompt])
        return {at: i * numbered for i, at in enumerate(resolve(spot.position, prompt, own))}

    def _value(self, number: int, spot: Spot, prompt: int) -> tuple[How, Source | Given | None]:
        edit: Any = self.edits[number]
        if not edit.donors:
            if isinstance(edit, Ablate):
                return "zero", None
            vector = edit.vector if isinstance(edit, Add) else edit.direction
            own = isinstance(vector, PerPrompt)
            if (key := (number, prompt * own)) not in self._values:
                chosen = vector.values[prompt] if own else vector
                self._values[key] = Given(np.array([chosen], np.float32))
            return "add" if isinstance(edit, Add) else "remove", self._values[key]
        paired = isinstance(edit, Patch | PathPatch)
        group = prompt if paired else edit.groups[prompt] if edit.groups else None
        # Hashing a `PerPrompt` would take a pass over all prompts.
        where = (id(spot.position),) * 2 if isinstance(spot.position, PerPrompt) else None
        if (name := (number, group, where, None if where else spot.position)) not in self._values:
            donors = edit.donors
            members = [prompt] if paired else range(len(donors))
            if not paired and edit.groups:
                members = [i for i in members if edit.groups[i] == group]
            self._values[name] = self._source(
                tuple(Run(donors[i]) for i in members),
                tuple(resolve(spot.position, i, len(donors[i]), donor=True) for i in members),
            )
        return "set", self._values[name]

    def _sparing(
        self,
        spot: Spot,
        keep: list[Spot],
        prompt: int,
        length: int,
        cells: Cells,
        how: How,
        value: Any,
    ) -> Iterator[Change]:
        kept: dict[tuple[int, int], list[Ids | None]] = defaultdict(list)
        for other in keep:
            if other.part == spot.part:
                for at in self._cells(other, prompt, length):
                    for layer in other.layers:
                        kept[layer, at].append(other.units)
        for layer in spot.layers:
            alike: dict[Ids | None, Cells] = defaultdict(dict)
            for at, item in cells.items():
                alike[_without(spot.units, kept.get((layer, at), []))][at] = item
            for units, some in alike.items():
                if units != ():
                    yield from _changes(Spot(spot.part, (layer,), None, units), some, how, value)

    def _path(
        self, number: int, senders: list[Spot], receivers: list[Spot], prompt: int, base: Run
    ) -> list[Change]:
        """Every head above the senders is held at its value in `base`.

        Nothing then moves between positions, so only those that are read need the change.
        """
        length = len(base.ids)
        live, end = set(range(length)), 2 * self.blocks + 1
        if receivers:
            live = {at for spot in receivers for at in self._cells(spot, prompt, length)}
            end = max(moment(max(spot.layers), spot.part) for spot in receivers)
        elif self.reads_last:
            live = {length - 1}
        sent = []
        for spot in senders:
            cells = {
                at: i for at, i in self._cells(spot, prompt, length, True).items() if at in live
            }
            sent += _changes(spot, cells, *self._value(number, spot, prompt))
        if not (sent := [change for change in sent if moment(*change[:2]) < end]):
            return []
        first = min(moment(*change[:2]) for change in sent)
        above = Spot("head", tuple(range((first + 1) // 2, end // 2)), None, None)
        changes = [*self._copy(above, sorted(live), base), *sent]
        if not receivers:
            return changes
        carrier = Run(base.ids, (*base.changes, *changes))
        return [
            change
            for spot in receivers
            for change in self._copy(spot, list(self._cells(spot, prompt, length)), carrier)
        ]

    def _copy(self, spot: Spot, positions: list[int], run: Run) -> list[Change]:
        source = self._source((run,), (tuple(positions),))
        return _changes(spot, {at: i for i, at in enumerate(positions)}, "set", source)


def _changes(spot: Spot, cells: Cells, how: How, value: Source | Given | None) -> list[Change]:
    positions, items = tuple(cells), tuple(cells.values())
    layers = spot.layers if cells else ()
    return [Change(layer, spot.part, positions, spot.units, how, value, items) for layer in layers]


def _without(units: Ids | None, kept: list[Ids | None]) -> Ids | None:
    """Binding lists the units of a place from which only some are kept."""
    if not kept:
        return units
    if None in kept or units is None:
        return ()
    spared = {unit for some in kept for unit in some or ()}
    return tuple(unit for unit in units if unit not in spared)
