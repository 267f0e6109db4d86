"""The executor: one pass, block by block, over a plan's tree, through the model's own modules."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from paperclaims.measurements.engine.attention import (
    GATHERED_BYTES,
    Layout,
    Scoring,
    Unsupported,
    attention_pattern,
    take,
)
from paperclaims.measurements.engine.kernels import empty_rows, fast_kernels
from paperclaims.measurements.engine.loading import free_memory, is_out_of_memory
from paperclaims.measurements.engine.network import Network, Tokens
from paperclaims.measurements.engine.runs import Row
from paperclaims.measurements.engine.schedule import Plan, Reading, Stage, Wave
from paperclaims.measurements.engine.tree import Index, Table
from paperclaims.measurements.engine.writing import Writer, overlap

# Tokens per call of a block. On a CPU, larger chunks fall out of cache and gain nothing.
CPU_CHUNK, GPU_CHUNK, SMALLEST_CHUNK = 2048, 32768, 16
GPU_CHANNELS = 1 << 26  # tokens times width: a wide model keeps a GPU busy with fewer tokens


class _KeysKnown(Exception):
    """Ends a block's forward pass once its keys and values are computed."""


def _chunk_size(network: Network) -> int:
    if torch.is_grad_enabled():  # which keeps every chunk's working memory anyway
        return GPU_CHUNK
    if network.device.type == "cpu":
        return CPU_CHUNK
    # A block's working memory is a few dozen states a token, most of it in the MLP.
    fits = free_memory(str(network.device)) // (4 * 64 * network.width * 4)
    return max(min(GPU_CHUNK, GPU_CHANNELS // network.width, fits), SMALLEST_CHUNK)


class Sweep:
    """Call `step` for layers `done` to the plan's depth, each with that block's weights in memory.

    `cache` gets each block's paths, and its nodes' keys and values.
    """

    def __init__(
        self,
        network: Network,
        wave: Wave,
        done: int = 0,
        hidden: Tensor | None = None,
        cache: list[tuple[Table, list[Tensor]]] | None = None,
    ) -> None:
        network.check_sweepable()
        self.network, self.cache, self.chunk = network, cache, _chunk_size(network)
        self.plan = Plan(wave, network.regime)
        network.prepare(np.unique(self.plan.lengths).tolist())
        self._stages = islice(self.plan.stages(), done, None)
        self.hidden = torch.empty(0) if hidden is None else hidden.to(network.device)
        self._memory: list[Tensor] = []  # this block's keys and values, for every node

    def step(self) -> Iterator[tuple[Reading, Tensor]]:
        """Each reading at the next layer, with its nodes' values [node, unit, channel]."""
        stage = next(self._stages)
        if stage.layer == 0:
            self._embed(stage)
        elif stage.twins is not None:
            self.hidden = take(self.hidden, stage.twins)
        writer = Writer(stage.writes, stage.readings, lambda at: take(self.hidden, at)[:, None])
        self._change_residual(stage, writer)
        for is_inner in (False, True):
            if is_inner and stage.layer < self.plan.depth:
                with fast_kernels(self.network.blocks[stage.layer]):
                    self._run_block(stage, writer)
            for reading in stage.readings:
                if is_inner == ((part := reading.rows[0].part) != "resid"):
                    yield reading, writer.values(part, reading.nodes)

    def _embed(self, stage: Stage) -> None:
        network, count = self.network, len(stage.tree)
        self.hidden = torch.empty(count, network.width, device=network.device)
        for start in range(0, count, self.chunk):
            part = slice(start, start + self.chunk)
            self.hidden[part] = network.embed(stage.tokens[part], stage.tree.positions[part])

    def _change_residual(self, stage: Stage, writer: Writer) -> None:
        if touched := [write.nodes for write in stage.writes if write.writes.part == "resid"]:
            nodes = np.unique(np.concatenate(touched))
            for level in np.unique(stage.levels[nodes]):
                some = nodes[stage.levels[nodes] == level]
                for chunk in np.array_split(some, -(-len(some) // self.chunk)):
                    values = take(self.hidden, chunk)
                    writer.visit("resid", chunk, values[:, None])
                    _put(self.hidden, chunk, values)

    def _run_block(self, stage: Stage, writer: Writer) -> None:
        # Levels matter only where a value passes from one run to another inside the block.
        passes_on = any(w.writes.how == "set" and w.writes.part != "resid" for w in stage.writes)
        levels = stage.levels * passes_on
        for level in np.unique(levels):
            for is_whole, chosen in ((False, stage.is_keyed), (True, stage.is_run)):
                self._in_chunks(stage, writer, np.flatnonzero(chosen & (levels == level)), is_whole)
        if self.cache is not None:
            self.cache.append((stage.tree.paths, self._memory))
        self._memory = []

    def _in_chunks(self, stage: Stage, writer: Writer, nodes: Index, is_whole: bool) -> None:
        while len(nodes):
            size = -(-len(nodes) // -(-len(nodes) // self.chunk))  # equal, so that none is tiny
            try:
                self._advance(stage, writer, nodes[:size], is_whole)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self.chunk <= SMALLEST_CHUNK:
                    raise
                self.chunk //= 2
            else:
                nodes = nodes[size:]

    def _advance(self, stage: Stage, writer: Writer, nodes: Index, is_whole: bool) -> None:
        tree, is_all = stage.tree, len(nodes) == len(stage.tree)

        def attend(query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
            if is_all:
                self._memory = [key, value]
            else:
                self._memory = self._memory or [empty_rows(len(tree), x) for x in (key, value)]
                for memory, x in zip(self._memory, (key, value), strict=True):
                    _put(memory, nodes, x)
            if not is_whole:
                raise _KeysKnown
            if "pattern" in writer.wanted:
                self._note_patterns(stage, writer, nodes, query, scoring)
            return Layout(tree, nodes)(query, self._memory[0], self._memory[1], scoring)

        tokens = Tokens(stage.tokens[nodes], tree.positions[nodes], stage.regimes[nodes])
        parts = writer.wanted.keys() - {"pattern"}
        visits = {part: partial(writer.visit, part, nodes) for part in parts}
        with suppress(_KeysKnown):
            hidden = self.hidden if is_all else take(self.hidden, nodes)
            output = self.network.run_block(stage.layer, hidden, tokens, attend, visits)
            if is_all:
                self.hidden = output
            else:
                _put(self.hidden, nodes, output)
        if not self._memory:
            raise Unsupported("its blocks do not use the attention interface")

    def _note_patterns(
        self, stage: Stage, writer: Writer, nodes: Index, query: Tensor, scoring: Scoring
    ) -> None:
        tree, (slots, rows) = stage.tree, overlap(writer.wanted["pattern"], nodes)
        longest = int(self.plan.lengths.max())
        step = max(GATHERED_BYTES // (longest * query[0].nbytes), 1)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            depths = tree.positions[nodes[some], None]
            seen = tree.paths[
                tree.owners[nodes[some], None], np.minimum(np.arange(longest), depths)
            ]
            distance = (depths - np.arange(longest))[:, None]
            keys = take(self._memory[0], seen)
            found = attention_pattern(take(query, some)[:, None], keys, distance, scoring)
            writer.keep("pattern", slots[start : start + step], found[:, :, 0])


def _put(values: Tensor, rows: Index, new: Tensor) -> None:
    values.index_copy_(0, torch.from_numpy(rows).to(values.device), new)


def last_states(
    network: Network, rows: Sequence[Row], cache: list[tuple[Table, list[Tensor]]] | None = None
) -> Tensor:
    """[position, channel]: the states that rows of one layer read, end to end. For a small batch.

    The paths in `cache` are those of the rows.
    """
    wave = Wave()
    for number, row in enumerate(rows):
        wave.add(0, number, row)
    sweep = Sweep(network, wave, cache=cache)
    ((reading, values),) = [found for _ in range(sweep.plan.depth + 1) for found in sweep.step()]
    if cache:
        runs = [wave.numbers[row.run] for row in rows]
        cache[:] = [(paths[runs], memory) for paths, memory in cache]
    return take(values[:, 0], reading.at[reading.at >= 0])
