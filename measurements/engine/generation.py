"""Replies: a sweep over the prompts, then one token a row at a time against cached keys."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paperclaims.measurements.engine.attention import Scoring, masked_attention, take
from paperclaims.measurements.engine.network import Network, Tokens
from paperclaims.measurements.engine.plain import PlainPasses
from paperclaims.measurements.engine.runs import Row, Run
from paperclaims.measurements.engine.sampling import Sampling, choose
from paperclaims.measurements.engine.schedule import Wave, Write, Writes
from paperclaims.measurements.engine.sweep import last_states
from paperclaims.measurements.engine.tree import Ids, Index
from paperclaims.measurements.engine.writing import Writer

# Limits on a batch: tokens bound the key cache, and unembedded states the logits.
BATCH_TOKENS, BATCH_LOGITS = 16384, 448


def batches(sizes: Sequence[tuple[int, int]]) -> Iterator[slice]:
    """From each row's tokens, and the states that it unembeds at once."""
    start = tokens = logits = 0
    for end, size in enumerate(sizes):
        if end > start and (tokens + size[0] > BATCH_TOKENS or logits + size[1] > BATCH_LOGITS):
            yield slice(start, end)
            start, tokens, logits = end, 0, 0
        tokens, logits = tokens + size[0], logits + size[1]
    yield slice(start, len(sizes))


@dataclass
class Reply:
    """`run_with(tokens)` is the run of its prompt with those tokens after it."""

    run_with: Callable[[Ids], Run]
    seed: Sequence[int]
    tokens: Ids = ()
    logits: list[float] = field(default_factory=list)  # of each choice, a stop included
    stop: int | None = None

    def row(self, blocks: int) -> Row:
        run = self.run_with(self.tokens)
        return Row(run, (len(run.ids) - 1,), (blocks,), scored=1)


class _Cached:
    """Keys and values [row, position, head, channel] for each block, and the changes that last."""

    def __init__(self, network: Network, replies: Sequence[Reply], steps: int) -> None:
        self.network, cache = network, list[Any]()
        rows = [reply.row(len(network.blocks)) for reply in replies]
        self.hidden = last_states(network, rows, cache)
        self.memory = []
        while cache:
            paths, pair = cache.pop(0)
            nodes = np.pad(paths, ((0, 0), (0, steps - 1)), constant_values=-1)
            nodes = np.where(nodes < 0, nodes[:, :1], nodes)
            self.memory.append([take(x, nodes) for x in pair])
        self.lengths = np.array([len(row.run.ids) for row in rows])
        self.regimes = np.array([network.regime(n) for n in self.lengths.tolist()])
        self.numbers = np.arange(len(rows))
        self.writers = _lasting_changes(replies)
        network.prepare(
            [
                length + step
                for length in np.unique(self.lengths).tolist()
                for step in range(steps)
                if network.regime(length + step) == network.regime(length)
            ]
        )

    def advance(self, going: Any, tokens: Index) -> bool:
        """False if a row has outgrown its rotary angles, so that its keys must be made again."""
        network = self.network
        if not going.all():
            kept = np.flatnonzero(going)
            for pair in self.memory:
                pair[:] = [take(x, kept) for x in pair]
        self.regimes, self.numbers = self.regimes[going], self.numbers[going]
        at = self.lengths[going]
        self.lengths = at + 1
        if list(map(network.regime, self.lengths.tolist())) != self.regimes.tolist():
            return False
        self.hidden, rows = network.embed(tokens, at), Tokens(tokens, at, self.regimes)
        for layer in range(len(self.memory) + 1):
            visits = {}
            if writer := self.writers.get(layer):
                writer.visit("resid", self.numbers, self.hidden[:, None])
                visits = {part: partial(writer.visit, part, self.numbers) for part in writer.wanted}
            if layer < len(self.memory):
                attend = partial(_attend, self.memory[layer], at)
                self.hidden = network.run_block(layer, self.hidden, rows, attend, visits)
        return True


def _lasting_changes(replies: Sequence[Reply]) -> dict[int, Writer]:
    """For each layer, what is done to every new token. A node is a row's number."""
    wave = Wave()
    for number, reply in enumerate(replies):
        ids, changes = reply.run_with((*reply.tokens, 0))
        lasting = [
            c._replace(positions=(0,), items=(0,)) for c in changes if len(ids) - 1 in c.positions
        ]
        wave.add(0, number, Row(Run((number,), tuple(lasting)), (0,), (0,)))
    writers = {}
    for layer, kinds in wave.changes.items():
        found = (Writes(kinds[kind], wave.numbers) for kind in sorted(kinds))
        writers[layer] = Writer([Write(w, w.runs, w.items, w.choices, w.members[0]) for w in found])
    return writers


def _attend(
    memory: list[Tensor], at: Index, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring
) -> Tensor:
    keys, values = (x[:, : at.max() + 1] for x in memory)
    places = torch.arange(len(at)), torch.as_tensor(at)
    keys[places], values[places] = key, value
    distance = at[:, None, None] - np.arange(keys.shape[1])
    return masked_attention(query[:, None], keys, values, distance, scoring)[:, 0]


def generate(
    network: Network,
    replies: Sequence[Reply],
    steps: int,
    sampling: Sampling,
    stops: Ids,
    *,
    plainly: bool = False,
) -> None:
    """Fill in a batch of replies. Each token is what a pass over all before it would choose."""
    draws = np.array([np.random.default_rng(reply.seed).random(steps) for reply in replies])
    live, cached = list(replies), None
    for step in range(steps):
        if plainly:
            rows = [reply.row(len(network.blocks)) for reply in live]
            (passes := PlainPasses(network, rows, alone=False)).run()
            logits = torch.cat([passes.values(row)[1] for row in rows])
        else:
            cached = cached or _Cached(network, live, steps - step)
            logits = network.head.logits(cached.hidden)
        tokens = choose(logits, sampling, draws[:, step])
        chosen = logits[torch.arange(len(live)), torch.as_tensor(tokens)].tolist()
        going = ~np.isin(tokens, stops)
        for reply, token, logit in zip(live, tokens.tolist(), chosen, strict=True):
            reply.logits.append(logit)
            if token in stops:
                reply.stop = token
            else:
                reply.tokens += (token,)
        live, draws = [reply for reply in live if reply.stop is None], draws[going]
        if not live or step + 1 == steps:
            return
        if cached and not cached.advance(going, tokens[going]):
            cached = None
