"""What a sweep computes at each layer. Needs no weights.

A node is its parent, its token and the changes made to it so far. So the tree splits as the sweep
rises: an edited run leaves its unedited twin only at the layer and position of its first change.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from paperclaims.measurements.engine.runs import Change, Given, Row, Run, Source, moment
from paperclaims.measurements.engine.tree import Ids, Index, Tree, build_tree, flat, table


class Reading(NamedTuple):
    """Rows of one request that read one part at one layer."""

    request: int
    layer: int
    numbers: Index
    rows: Sequence[Row]
    nodes: Index  # distinct and sorted
    at: Index  # [row, position] into `nodes`, padded with -1


class Writes:
    """Changes of one kind to one part of one block, flattened into a cell for each position.

    A cell takes one item: a row of `vectors`, or the mean over some runs' positions, its members.
    """

    def __init__(self, changes: Sequence[tuple[int, Change]], numbers: dict[Run, int]) -> None:
        runs, made = zip(*changes, strict=True)
        self.part, self.how, value = made[0].part, made[0].how, made[0].value
        values: dict[Any, int] = {}
        count = 0
        for change in made:
            if (found := change.value) is not None and found not in values:
                values[found] = count
                count += len(found.vectors if isinstance(found, Given) else found.positions[0])
        sizes = [len(change.positions) for change in made]
        self.runs, self.positions = np.repeat(runs, sizes), flat([c.positions for c in made])
        starts = np.repeat([values.get(change.value, 0) for change in made], sizes)
        self.items = starts + flat([change.items for change in made])
        choices: dict[Ids | None, int] = {}
        self.choices = np.repeat([choices.setdefault(c.units, len(choices)) for c in made], sizes)
        self.units = None if None in choices else np.array(list(choices))  # [choice, unit]

        self.is_mean = isinstance(value, Source) and len(value.runs) > 1
        self.members = np.zeros((3, 0), np.int64)  # item, run and position
        if isinstance(value, Given):
            self.vectors, self.strength = (
                np.concatenate([v.vectors for v in values]),
                value.strength,
            )
        elif value:
            found = [
                (range(start, start + len(at)), (numbers[run],) * len(at), at)
                for source, start in values.items()
                for run, at in zip(source.runs, source.positions, strict=True)
            ]
            self.members = np.stack([flat(column) for column in zip(*found, strict=True)])

    @property
    def copies(self) -> bool:
        """Whether item i is just member i."""
        return self.how == "set" and not self.is_mean


class Write(NamedTuple):
    """The cells of `writes` that take effect, one for each node."""

    writes: Writes
    nodes: Index  # sorted
    items: Index
    choices: Index
    members: Index  # the node of each member, or -1 if no cell needs it


def wanted_inside(writes: Sequence[Write], readings: Sequence[Reading]) -> dict[str, Index]:
    """For each part of a block that is written or read, the nodes whose values are read."""
    wanted = defaultdict(list)
    for write in writes:
        wanted[write.writes.part].append(write.members[write.members >= 0])
    for reading in readings:
        wanted[reading.rows[0].part].append(reading.nodes)
    wanted.pop("resid", None)
    return {part: np.unique(np.concatenate(nodes)) for part, nodes in wanted.items()}


def kind_of(change: Change, rank: int) -> tuple[Any, ...]:
    """Equal for changes that one tensor operation can make. Sorts into the order of making."""
    value = change.value
    detail = value.strength if isinstance(value, Given) else bool(value and len(value.runs) > 1)
    return change.part != "resid", rank, change.part, change.how, len(change.units or ()), detail


class Wave:
    """Rows to be answered by one sweep, and the runs that they need."""

    def __init__(self) -> None:
        self.numbers: dict[Run, int] = {}
        self.levels: list[int] = []  # above those of the runs that it takes values from
        self.changes: dict[int, dict[Any, list[tuple[int, Change]]]] = {}  # by layer and kind
        self.rows: dict[tuple[int, str, Ids], list[tuple[int, int, Row]]] = defaultdict(list)
        self.nodes = self.longest = self.count = 0  # `nodes` is an upper bound, or close to one
        self._sources: dict[Source, int] = {}
        self._last: Ids = ()

    def add(self, request: int, number: int, row: Row) -> None:
        self.rows[request, row.part, row.layers].append((number, self._number(row.run), row))
        self.count += 1

    def _number(self, run: Run) -> int:
        if (number := self.numbers.get(run)) is not None:
            return number
        ids, changes = run
        sources = (self._level(c.value) for c in changes if isinstance(c.value, Source))
        self.levels.append(max(sources, default=0))
        number = self.numbers[run] = len(self.numbers)
        ranks: Counter[tuple[int, str]] = Counter()
        for change in changes:
            ranks[place := (change.layer, change.part)] += 1
            kinds = self.changes.setdefault(change.layer, {})
            kinds.setdefault(kind_of(change, ranks[place]), []).append((number, change))
        if changes:
            self.nodes += len(ids) - min(min(change.positions) for change in changes)
        if ids != self._last:
            pairs = enumerate(zip(ids, self._last, strict=False))
            shared = next((i for i, (a, b) in pairs if a != b), min(len(ids), len(self._last)))
            self.nodes += len(ids) - shared
            self._last, self.longest = ids, max(self.longest, len(ids))
        return number

    def _level(self, source: Source) -> int:
        if source not in self._sources:
            self._sources[source] = 1 + max(self.levels[self._number(run)] for run in source.runs)
        return self._sources[source]

    def size(self, node_bytes: int) -> int:
        """The memory that its states and its bookkeeping take, roughly."""
        return self.nodes * node_bytes + len(self.numbers) * (30 * self.longest + 600)


@dataclass
class Stage:
    """One layer: the changes to the residual, its reading, and then the block."""

    layer: int
    tree: Tree
    twins: Index | None  # if the tree is new, each node's node in the one before
    tokens: Index  # [node]
    regimes: Index  # [node]
    levels: Index  # [node]. Lower ones run first, since higher ones take their values
    writes: list[Write]
    readings: list[Reading]
    is_run: Any  # [node]: it passes through the whole block
    is_keyed: Any  # [node]: only its keys and values matter


class Plan:
    """`regime(length)` is equal for the lengths at which a model treats a position alike."""

    def __init__(self, wave: Wave, regime: Callable[[int], int] = lambda _: 0) -> None:
        self.levels = np.array(wave.levels)
        self.is_edited = np.array([bool(run.changes) for run in wave.numbers])
        self.lengths = np.array([len(run.ids) for run in wave.numbers])
        self.regimes = np.array(list(map(regime, self.lengths.tolist())))
        self.writes = {
            layer: [Writes(kinds[kind], wave.numbers) for kind in sorted(kinds)]
            for layer, kinds in wave.changes.items()
        }
        self.reads: dict[int, list[Any]] = defaultdict(list)
        self.wanted: dict[int, list[Any]] = defaultdict(list)  # cells, by moment
        for (request, part, layers), found in wave.rows.items():
            numbers, runs, rows = zip(*found, strict=True)
            at = table([row.positions for row in rows])
            cells = np.array(runs)[np.nonzero(at >= 0)[0]], at[at >= 0]
            for layer in dict.fromkeys(layers):
                self.reads[layer].append((request, np.array(numbers), rows, cells, at >= 0))
                self.wanted[moment(layer, part)].append(cells)
        self.depth = (max(self.wanted) + 1) // 2  # blocks to run
        for layer, all_writes in self.writes.items():
            for writes in all_writes:
                self.wanted[moment(layer, writes.part)].append(tuple(writes.members[1:]))

        # A run ends at the last moment and the last position at which anything reads it.
        self.until, self.reach = np.full((2, len(self.levels)), -1)
        for when, pairs in self.wanted.items():
            for runs, positions in pairs:
                self.until[runs] = np.maximum(self.until[runs], when)
                np.maximum.at(self.reach, runs, positions.astype(np.int64))
        self.ids = table([run.ids for run in wave.numbers])[:, : self.reach.max() + 1]
        self.ids[np.arange(self.ids.shape[1]) > self.reach[:, None]] = -1

    def stages(self) -> Iterator[Stage]:
        labels = self.ids.copy()
        labels[:, 0] += np.where(labels[:, 0] < 0, 0, self.regimes * (labels.max() + 1))
        tree = build_tree(labels)
        owners, until = self._survey(tree)
        for layer in range(self.depth + 1):
            twins, effective = None, self._effective(layer, tree)
            if effective:
                self._relabel(labels, tree, effective)
                before, tree = tree, build_tree(labels)
                twins = before.paths[tree.owners, tree.positions].astype(np.int64)
                owners, until = self._survey(tree)
            writes = [_write(tree, owners, *pair) for pair in effective]
            readings = []
            for request, numbers, rows, cells, real in self.reads.get(layer, ()):
                at = np.full(real.shape, -1)
                nodes, at[real] = np.unique(tree.paths[cells], return_inverse=True)
                readings.append(Reading(request, layer, numbers, rows, nodes.astype(np.int64), at))
            is_run = until > 2 * layer + 2
            for cells in self.wanted.get(2 * layer + 2, ()):
                is_run[tree.paths[cells]] = True
            for nodes in wanted_inside(writes, readings).values():
                is_run[nodes] = True
            tokens, is_keyed = self.ids[owners, tree.positions], (until > 2 * layer) & ~is_run
            about = tokens.astype(np.int64), self.regimes[owners], self.levels[owners]
            yield Stage(layer, tree, twins, *about, writes, readings, is_run, is_keyed)

    def _survey(self, tree: Tree) -> tuple[Index, Index]:
        """For each node, its run of the lowest level, and the last moment that needs it."""
        count, real = len(self.levels), tree.paths >= 0
        nodes, runs = tree.paths[real], np.repeat(np.arange(count), self.reach + 1)
        lowest, until = np.full(len(tree), np.iinfo(np.int64).max), np.full(len(tree), -1)
        np.minimum.at(lowest, nodes, (self.levels * count + np.arange(count))[runs])
        np.maximum.at(until, nodes, self.until[runs])
        return lowest % count, until

    def _effective(self, layer: int, tree: Tree) -> list[tuple[Writes, Index]]:
        """The cells that can change anything. A copy of a node onto itself cannot."""
        found, idle = [], []
        first = np.full(len(self.levels), self.ids.shape[1])  # each run's first changed position
        for writes in self.writes.get(layer, ()):
            runs, at = writes.runs, writes.positions
            matters = (at <= self.reach[runs]) & (moment(layer, writes.part) <= self.until[runs])
            cells = np.flatnonzero(matters)
            found.append((writes, matters))
            if writes.copies:
                here, there = (
                    (runs[cells], at[cells]),
                    tuple(writes.members[1:, writes.items[cells]]),
                )
                same = tree.paths[here] == tree.paths[there]
                if moment(layer, writes.part) == 0:  # an embedding knows nothing of other tokens
                    same |= (self.ids[here] == self.ids[there]) & (here[1] == there[1])
                matters[cells[same]] = False
                idle.append((writes, matters, cells[same]))
            np.minimum.at(first, runs[matters], at[matters])
        # Unless this block changes either run by then: the copy would undo that, or bring it.
        is_settled = False
        while not is_settled:
            is_settled = True
            for writes, matters, cells in idle:
                cells = cells[~matters[cells]]
                runs, at = writes.runs[cells], writes.positions[cells]
                _, donors, theirs = writes.members[:, writes.items[cells]]
                if (woken := (first[runs] <= at) | (first[donors] <= theirs)).any():
                    matters[cells[woken]], is_settled = True, False
                    np.minimum.at(first, runs[woken], at[woken])
        return [(writes, np.flatnonzero(matters)) for writes, matters in found if matters.any()]

    def _relabel(self, labels: Any, tree: Tree, effective: list[tuple[Writes, Index]]) -> None:
        """Cells keep a label in common only if they had one, and get the same change."""
        fresh = labels.max() + 1
        for writes, cells in effective:
            here, items = (writes.runs[cells], writes.positions[cells]), writes.items[cells]
            if writes.copies:  # unedited donors share their nodes too
                _, donors, at = writes.members[:, items]
                items = np.where(self.is_edited[donors], len(tree) + items, tree.paths[donors, at])
            keys = np.stack([labels[here], writes.choices[cells], items])
            order = np.lexsort(keys)
            numbers = np.zeros(len(cells), np.int64)
            numbers[order[1:]] = np.diff(keys[:, order]).any(0).cumsum()
            labels[here] = fresh + numbers
            fresh += numbers.max() + 1

    def share_done(self, layers: int) -> float:
        """Roughly, for a progress bar: a run's work starts at the layer of its first change."""
        starts = np.where(self.is_edited, self.depth, 0)
        for layer, all_writes in self.writes.items():
            for writes in all_writes:
                starts[writes.runs] = np.minimum(starts[writes.runs], layer)
        return float((layers - starts).clip(0).sum() / (self.depth + 1 - starts).sum())

    def work(self) -> tuple[int, int]:
        """Tokens times blocks, and the most nodes at once."""
        counts = [(int(stage.is_run.sum()), len(stage.tree)) for stage in self.stages()]
        return sum(run for run, _ in counts[:-1]), counts[-1][1]


def _write(tree: Tree, owners: Index, writes: Writes, cells: Index) -> Write:
    nodes = tree.paths[writes.runs[cells], writes.positions[cells]].astype(np.int64)
    own = np.flatnonzero(owners[nodes] == writes.runs[cells])
    own = own[nodes[own].argsort()]
    items, (item, runs, at) = writes.items[cells[own]], writes.members
    members = np.where(np.isin(item, items), tree.paths[runs, at], -1).astype(np.int64)
    return Write(writes, nodes[own], items, writes.choices[cells[own]], members)
