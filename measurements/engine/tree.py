"""Token sequences as a prefix tree, so that a shared token is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from paperclaims.measurements.models.tokens import Ids as Ids

Index = NDArray[np.int64]

_TOKEN_BITS = 32


def marked(token: int, mark: int) -> int:
    """The same token to the model, but a branch of its own in the tree (for `mark` > 0)."""
    return token | mark << _TOKEN_BITS


@dataclass(frozen=True)
class Tree:
    """Nodes in depth-first order: node j is an ancestor of i, or i itself, iff j <= i < ends[j]."""

    tokens: Index  # [node]
    positions: Index  # [node]
    ends: Index  # [node]
    owners: Index  # [node], a sequence that passes through it
    paths: Index  # [sequence, position], -1 past the end
    tips: Index  # [sequence], its last node

    def __len__(self) -> int:
        return len(self.tokens)

    def ancestors(self, nodes: Index) -> Index:
        """[node, position], without the node itself and padded with -1."""
        depths = self.positions[nodes]
        paths = self.paths[self.owners[nodes], : depths.max()]
        return np.where(np.arange(paths.shape[1]) < depths[:, None], paths, -1)


def build_tree(sequences: Sequence[Ids]) -> Tree:
    order = np.array(sorted(range(len(sequences)), key=sequences.__getitem__))
    lengths = np.array([len(sequences[i]) for i in order])
    ids = np.full((len(order), lengths.max() + 1), -1)
    for row, i in enumerate(order):
        ids[row, : lengths[row]] = sequences[i]

    # In sorted order, a sequence adds the tokens past those it shares with the one before.
    real = ids >= 0
    shared = np.zeros_like(real)
    shared[1:] = np.logical_and.accumulate(ids[1:] == ids[:-1], axis=1)
    rows, positions = np.nonzero(real & ~shared)
    paths = np.full_like(ids, -1)
    paths[rows, positions] = np.arange(len(rows))
    paths = np.where(real, np.maximum.accumulate(paths, axis=0), -1)

    tips = paths[np.arange(len(order)), lengths - 1]
    ends = np.zeros(len(rows), dtype=np.int64)
    np.maximum.at(ends, paths[real], np.repeat(tips + 1, lengths))
    back = np.argsort(order)
    tokens = ids[rows, positions] & (1 << _TOKEN_BITS) - 1
    return Tree(tokens, positions, ends, order[rows], paths[back], tips[back])
