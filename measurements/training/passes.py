"""Batches of prompts as prefix trees, with vectors injected at their placeholders."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paperclaims.measurements.engine.attention import Scoring, masked_attention
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.tree import Ids, Index, Tree, build_tree, marked
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.training.rows import Decoding, Injection, Row, Vectors


def inject(hidden: Tensor, vectors: Tensor, strength: float) -> Tensor:
    """h + c |h| v / |v|. The added term carries no gradient, and a zero vector adds nothing."""
    direction = torch.nn.functional.normalize(vectors, dim=-1)
    size: Tensor = hidden.detach().float().norm(dim=-1, keepdim=True)
    return hidden + (strength * size * direction).to(hidden.dtype)


def _branch(ids: Ids, slots: Sequence[int], mark: int) -> Ids:
    """From its first placeholder on, a row shares nothing with other rows."""
    return (*ids[: slots[0]], marked(ids[slots[0]], mark), *ids[slots[0] + 1 :]) if slots else ids


class Passes:
    """Below the injection, rows with the same tokens are the same, so their tree is smaller."""

    def __init__(self, network: Network, injection: Injection | None) -> None:
        self.network, self.injection = network, injection
        self.split = injection.after + 1 if injection else 0
        self._below: tuple[list[Ids], Tree, Tensor, list[Any]] | None = None

    def _run_below(self, sequences: list[Ids], keep: bool) -> tuple[Index, Tensor, list[Any]]:
        distinct = sorted(set(sequences))
        # The last batch's states serve again if they have the same tokens and nothing trains there.
        last = self._below
        if not last or last[0] != distinct or last[2].requires_grad or keep:
            tree = build_tree(distinct)
            kept: list[Any] = []
            hidden = self.network.embed(tree.tokens, tree.positions)
            hidden = self.network.run_tree(tree, hidden, range(self.split), kept if keep else None)
            last = self._below = distinct, tree, hidden, kept
        number = {ids: i for i, ids in enumerate(distinct)}
        return last[1].paths[[number[ids] for ids in sequences]], last[2], last[3]

    def run(
        self,
        sequences: list[Ids],
        rows: Sequence[Row],
        vectors: Sequence[Vectors],
        keep: bool = False,
    ) -> tuple[Index, Tensor, list[list[Tensor]]]:
        """Nodes [row, position], their last states, and if asked each block's keys and values."""
        network = self.network
        below, hidden, kept_below = self._run_below(sequences, keep)
        pairs = enumerate(zip(sequences, rows, strict=True), 1)
        tree = build_tree([_branch(ids, row.slots, mark) for mark, (ids, row) in pairs])
        hidden = hidden[below[tree.owners, tree.positions]]
        if self.injection:
            nodes = np.concatenate([tree.paths[i, list(row.slots)] for i, row in enumerate(rows)])
            values = torch.from_numpy(np.concatenate(vectors)).to(hidden.device)
            hidden[nodes] = inject(hidden[nodes], values, self.injection.strength)
        kept: list[Any] = []
        blocks = range(self.split, len(network.blocks))
        hidden = network.run_tree(tree, hidden, blocks, kept if keep else None)
        memory = [[x[below] for x in pair] for pair in kept_below]
        return tree.paths, hidden, memory + [[x[tree.paths] for x in pair] for pair in kept]

    def answer_logits(
        self, rows: Sequence[Row], vectors: Sequence[Vectors]
    ) -> tuple[Tensor, Tensor]:
        """Teacher forcing: logits [answer token, vocabulary], and the tokens that they predict."""
        if not all(row.answer for row in rows):
            raise BadInput("an example has no answer token to learn from or to score")
        paths, hidden, _ = self.run([row.prompt + row.answer[:-1] for row in rows], rows, vectors)
        nodes = [paths[i, len(r.prompt) - 1 :][: len(r.answer)] for i, r in enumerate(rows)]
        logits = self.network.head.logits(hidden[np.concatenate(nodes)])
        return logits, torch.tensor([t for row in rows for t in row.answer], device=logits.device)

    def generate(
        self,
        rows: Sequence[Row],
        vectors: Sequence[Vectors],
        decoding: Decoding,
        stops: Ids,
        generator: torch.Generator,
    ) -> list[Ids]:
        """Vectors are injected on the prompt pass only."""
        network, lengths = self.network, np.array([len(row.prompt) for row in rows])
        paths, hidden, memory = self.run([row.prompt for row in rows], rows, vectors, keep=True)
        network.prepare(int(lengths.max()) + decoding.tokens)
        room = (0, 0, 0, 0, 0, decoding.tokens)
        memory = [[torch.nn.functional.pad(x, room) for x in pair] for pair in memory]
        live = np.arange(len(rows))  # the rows that have not stopped
        hidden = hidden[paths[live, lengths - 1]]
        replies: list[list[int]] = [[] for _ in rows]
        for step in range(decoding.tokens):
            tokens = _choose(network.head.logits(hidden), decoding, generator)
            going = ~np.isin(tokens, stops)
            live, tokens = live[going], tokens[going]
            for row, token in zip(live, tokens.tolist(), strict=True):
                replies[row].append(token)
            if not len(live) or step + 1 == decoding.tokens:
                break
            if not going.all():
                memory = [[x[torch.from_numpy(going)] for x in pair] for pair in memory]
            at = lengths[live] + step
            hidden = network.embed(tokens, at)
            for block, pair in enumerate(memory):
                hidden = network.run_block(block, hidden, at, partial(_attend_cached, pair, at))
        return [tuple(reply) for reply in replies]


def _attend_cached(
    memory: list[Tensor], at: Index, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring
) -> Tensor:
    """One new token a row. `memory` holds keys and values [row, position, head, channel]."""
    keys, values = (x[:, : at.max() + 1] for x in memory)
    keys[np.arange(len(at)), at], values[np.arange(len(at)), at] = key, value
    distance = torch.from_numpy(at[:, None, None] - np.arange(keys.shape[1]))
    return masked_attention(query[:, None], keys, values, distance, scoring)[:, 0]


def _choose(logits: Tensor, decoding: Decoding, generator: torch.Generator) -> Index:
    if decoding.temperature == 0:
        return logits.argmax(-1).cpu().numpy()
    p = (logits / decoding.temperature).softmax(-1).cpu()
    if decoding.top_p < 1:
        ordered, order = p.sort(descending=True)
        p = p.scatter(1, order, ordered * (ordered.cumsum(-1) - ordered < decoding.top_p))
    # By inverse distribution: torch.multinomial draws a random number for every token.
    totals = p.cumsum(-1)
    draws = torch.rand(len(p), 1, generator=generator) * totals[:, -1:]
    return torch.searchsorted(totals, draws)[:, 0].numpy()
