"""Makes a stage's changes to the values of some of its nodes, and keeps those that others read."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from paperclaims.measurements.engine.attention import take
from paperclaims.measurements.engine.schedule import Reading, Write, wanted_inside
from paperclaims.measurements.engine.tree import Index


def inject(hidden: Tensor, vectors: Tensor, strength: float) -> Tensor:
    """h + c |h| v / |v|. The added term carries no gradient, and a zero vector adds nothing."""
    direction = torch.nn.functional.normalize(vectors, dim=-1)
    size: Tensor = hidden.detach().float().norm(dim=-1, keepdim=True)
    return hidden + (strength * size * direction).to(hidden.dtype)


def overlap(wanted: Index, nodes: Index) -> tuple[Index, Index]:
    """Where the nodes that two sorted lists share stand in each."""
    near = np.arange(*np.searchsorted(wanted, [nodes[0], nodes[-1] + 1]))
    rows = np.searchsorted(nodes, wanted[near])
    found = nodes[rows] == wanted[near]
    return near[found], rows[found]


class Writer:
    """Values are [node, unit, channel]. `residual(nodes)` gives those of "resid"."""

    def __init__(
        self,
        writes: Sequence[Write],
        readings: Sequence[Reading] = (),
        residual: Callable[[Index], Tensor] | None = None,
    ) -> None:
        self.writes, self.residual = writes, residual
        self.wanted = wanted_inside(writes, readings)
        self.kept: dict[str, Tensor] = {}
        self._means: dict[int, Tensor] = {}

    def values(self, part: str, nodes: Index) -> Tensor:
        if part == "resid" and self.residual:
            return self.residual(nodes)
        return take(self.kept[part], np.searchsorted(self.wanted[part], nodes))

    def visit(self, part: str, nodes: Index, values: Tensor) -> None:
        """Change `values` in place. The nodes that they take values from must have had a visit."""
        for write in self.writes:
            if write.writes.part == part:
                cells, rows = overlap(write.nodes, nodes)
                if len(cells):
                    self._change(write, cells, rows, values)
        if part in self.wanted:
            slots, rows = overlap(self.wanted[part], nodes)
            if len(rows):
                self.keep(part, slots, values[rows])

    def keep(self, part: str, slots: Index, values: Tensor) -> None:
        if part not in self.kept:
            self.kept[part] = values.new_empty((len(self.wanted[part]), *values.shape[1:]))
        self.kept[part][slots] = values

    def _change(self, write: Write, cells: Index, rows: Index, values: Tensor) -> None:
        writes, items = write.writes, write.items[cells]
        units = None if writes.units is None else writes.units[write.choices[cells]]
        where = (rows,) if units is None else (rows[:, None], units)
        if writes.how == "zero":
            values[where] = values.new_zeros(())
            return
        if writes.how == "set":
            new = self._items(write, items).to(values)
            values[where] = new if units is None else new[torch.arange(len(new))[:, None], units]
            return
        old, vectors = values[where], torch.from_numpy(writes.vectors[items]).to(values.device)
        if writes.how == "inject":
            new = inject(old.flatten(1), vectors, writes.strength)
        elif writes.how == "add":
            new = old.flatten(1) + vectors
        else:
            # Scaled first, so that no length under- or overflows when squared.
            unit = torch.nn.functional.normalize(vectors / vectors.abs().amax(1, keepdim=True))
            new = old.flatten(1) - (old.flatten(1) * unit).sum(1, keepdim=True) * unit
        values[where] = new.to(values.dtype).view(old.shape)

    def _items(self, write: Write, items: Index) -> Tensor:
        part = write.writes.part
        if not write.writes.is_mean:
            return self.values(part, write.members[items])
        if id(write) not in self._means:
            used = write.members >= 0
            owners, found = write.writes.members[0, used], self.values(part, write.members[used])
            sums = found.new_zeros((int(owners.max()) + 1, *found.shape[1:]), dtype=torch.float32)
            sums.index_put_((torch.from_numpy(owners).to(sums.device),), found.float(), True)
            counts = torch.from_numpy(np.bincount(owners).clip(1)).to(sums)
            self._means[id(write)] = sums / counts[:, None, None]
        return take(self._means[id(write)], items)
