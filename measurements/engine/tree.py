"""Token sequences as a prefix tree, so that a shared token is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from paperclaims.measurements.models.tokens import Ids as Ids

Index = NDArray[np.int64]
Table = NDArray[np.int32]


@dataclass(frozen=True)
class Tree:
    """Nodes in depth-first order: node j is an ancestor of i, or i itself, iff j <= i < ends[j]."""

    positions: Index  # [node]
    ends: Index  # [node]
    owners: Index  # [node], a sequence that passes through it
    paths: Table  # [sequence, position], -1 past the end

    def __len__(self) -> int:
        return len(self.positions)


def table(sequences: Sequence[Ids]) -> Table:
    """[sequence, position], padded with -1."""
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    found = np.full((len(lengths), lengths.max()), -1, np.int32)
    found[np.arange(lengths.max()) < lengths[:, None]] = flat(sequences)
    return found


def flat(sequences: Sequence[Sequence[int]]) -> Index:
    return np.fromiter(chain.from_iterable(sequences), np.int64)


def build_tree(labels: Table) -> Tree:
    """From a `table`. Sequences share a node where all their labels up to it are equal."""
    order = (labels + 1).astype(">u4").view(f"S{4 * labels.shape[1]}")[:, 0].argsort(kind="stable")
    labels = labels[order]

    # In sorted order, a sequence adds the nodes past those it shares with the one before.
    real, departs = labels >= 0, np.ones(labels.shape, bool)
    departs[1:] = np.logical_or.accumulate(labels[1:] != labels[:-1], axis=1)
    rows, positions = np.nonzero(real & departs)
    paths = np.full_like(labels, -1)
    paths[rows, positions] = np.arange(len(rows))
    paths = np.where(real, np.maximum.accumulate(paths, axis=0), -1)

    # A node's subtree ends where the next sequence that departs from it starts adding.
    starts = np.searchsorted(rows, np.arange(1, len(labels) + 1)).astype(np.int32)
    ends = np.where(np.roll(departs, -1, axis=0), starts[:, None], len(rows))
    ends = np.minimum.accumulate(ends[::-1], axis=0)[::-1][rows, positions]
    return Tree(positions, ends.astype(np.int64), order[rows], paths[np.argsort(order)])
