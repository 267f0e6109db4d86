"""One pass, block by block, over the prefix tree of every requested position.

A patch is one more leaf beside the recipient's last token. It joins at its block with the donor's
state, and attends to the recipient's earlier keys and its own.
"""

from collections.abc import Sequence
from contextlib import nullcontext, suppress

import numpy as np
import torch
from torch import Tensor

from paperclaims.measurements.engine.attention import Layout, Scoring, Unsupported
from paperclaims.measurements.engine.kernels import fast_kernels
from paperclaims.measurements.engine.loading import free_memory, is_out_of_memory
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.requests import Request, Site
from paperclaims.measurements.engine.snapshots import Tensors
from paperclaims.measurements.engine.tree import Index, Tree, build_tree, marked

# Tokens per call of a block. On a CPU, larger chunks fall out of cache and gain nothing.
CPU_CHUNK, GPU_CHUNK, SMALLEST_CHUNK = 2048, 32768, 16


class Plan:
    """The tree for some requests, and where in it each reads. Needs no weights."""

    def __init__(self, requests: Sequence[Request], depth: int) -> None:
        numbers: dict[Site, int] = {}
        tables = []
        for request in requests:
            rows = [
                [numbers.setdefault(site, len(numbers)) for site in request.sites(row)]
                for row in range(len(request))
            ]
            width = max(map(len, rows))
            tables.append(np.array([r + [-1] * (width - len(r)) for r in rows], dtype=np.int64))
        patches = [site for site in numbers if site.donor]
        donors = [numbers.setdefault(Site(site.donor), len(numbers)) for site in patches]
        sequences = [
            (*site.ids[:-1], marked(site.ids[-1], number + 1)) if site.donor else site.ids
            for site, number in numbers.items()
        ]
        self.tree = build_tree(sequences or [(0,)])
        tips = self.tree.tips
        leaves = tips[[numbers[site] for site in patches]]
        self.joins = np.zeros(len(self.tree), dtype=np.int64)  # [node], its first block
        self.joins[leaves] = [site.block for site in patches]
        self.donors = np.full(len(self.tree), -1)
        self.donors[leaves] = tips[donors]
        self.depth = max(max(request.states(depth)) for request in requests)  # blocks to run
        self.is_read = np.zeros(len(self.tree), dtype=bool)
        self.is_read[tips] = True

        self.reads: list[tuple[Index, Index]] = []  # distinct nodes, and [row, site] into them
        for table in tables:
            nodes = np.unique(tips[table[table >= 0]])
            self.reads.append((nodes, np.where(table < 0, -1, np.searchsorted(nodes, tips[table]))))

    def active(self, block: int) -> Index:
        return np.flatnonzero(self.joins <= block)

    def work(self, blocks: int) -> int:
        """Tokens times blocks, over the first `blocks`."""
        return int(np.maximum(blocks - self.joins, 0).sum())


class _KeysKnown(Exception):
    """Ends a block's forward pass once its keys and values are computed."""


class _Chunk:
    """Attention for a run of nodes. Their ancestors' keys are carried over from the run before."""

    def __init__(
        self, tree: Tree, nodes: Index, before: "_Chunk | None", layouts: dict[bytes, Layout]
    ) -> None:
        self.tree, self.nodes, self.layouts = tree, nodes, layouts
        above = tree.ancestors(nodes[:1])[0]
        self.key_nodes = np.concatenate([above, nodes])
        self.carried: list[Tensor] = []
        self.memory: list[Tensor] = []  # keys and values of `key_nodes`
        if before:
            self.carried = [x[np.searchsorted(before.key_nodes, above)] for x in before.memory]

    def _remember(self, *new: Tensor) -> None:
        pairs = zip(self.carried, new, strict=True)
        self.memory = [torch.cat(pair) for pair in pairs] if self.carried else list(new)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        self._remember(key, value)
        key, value = self.memory
        if (name := self.nodes.tobytes()) not in self.layouts:
            self.layouts[name] = Layout(self.tree, self.nodes, self.key_nodes)
        return self.layouts[name](query, key, value, scoring)

    def note_keys(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        self._remember(key, value)
        raise _KeysKnown


class Sweep:
    """Call `step` for each block in order, with its weights in memory, then take `answers`."""

    def __init__(
        self,
        network: Network,
        requests: Sequence[Request],
        done: int = 0,
        state: Tensors | None = None,
    ) -> None:
        self.network, self.requests, self.done = network, requests, done
        self.plan = Plan(requests, len(network.blocks))
        tree = self.plan.tree
        network.prepare(tree.paths.shape[1] - 1)
        self.readings = dict(state or {})
        self._layouts: dict[bytes, Layout] = {}  # they serve every block until more nodes join
        width = network.model.get_input_embeddings().weight.shape[1]
        self.chunk = CPU_CHUNK
        if network.device.type != "cpu":
            # A block's working memory is a few dozen states a token, most of it in the MLP.
            fits = free_memory(str(network.device)) // (4 * 64 * width * network.dtype.itemsize)
            self.chunk = max(min(GPU_CHUNK, fits), SMALLEST_CHUNK)
        if state:
            self.hidden = self.readings.pop("hidden").to(network.device)
            return
        self.hidden = torch.empty(len(tree), width, dtype=network.dtype, device=network.device)
        for start in range(0, len(tree), 4096):
            part = slice(start, start + 4096)
            self.hidden[part] = network.embed(tree.tokens[part], tree.positions[part])
        self._read()

    def state(self) -> Tensors:
        return self.readings | {"hidden": self.hidden}

    def step(self, block: int) -> None:
        if block != self.done or block >= self.plan.depth:
            return
        joining = np.flatnonzero((self.plan.joins == block) & (self.plan.donors >= 0))
        self.hidden[joining] = self.hidden[self.plan.donors[joining]]
        if len(joining):
            self._layouts.clear()
        nodes, chunk = self.plan.active(block), None
        with fast_kernels(self.network.blocks[block]):
            while len(nodes):
                try:
                    ahead = _Chunk(self.plan.tree, nodes[: self.chunk], chunk, self._layouts)
                    chunk = self._advance(block, ahead)
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error) or self.chunk <= SMALLEST_CHUNK:
                        raise
                    self.chunk //= 2
                else:
                    nodes = nodes[len(chunk.nodes) :]
        self.done += 1
        # The fast product keeps a second copy of the head, for which streaming has no room.
        with nullcontext() if self.network.stream else fast_kernels(self.network.head.output):
            self._read()

    def _advance(self, block: int, chunk: _Chunk) -> _Chunk:
        tree, nodes, run = self.plan.tree, chunk.nodes, self.network.run_block
        hidden = self.hidden.index_select(0, torch.from_numpy(nodes).to(self.hidden.device))
        read = self.plan.is_read[nodes]
        if block + 1 < self.plan.depth or read.mean() > 0.5:
            self._write(nodes, run(block, hidden, tree.positions[nodes], chunk.attend))
        else:
            # After the last block, a token that nothing reads matters only for its key and value.
            with suppress(_KeysKnown):
                run(block, hidden, tree.positions[nodes], chunk.note_keys)
            if chunk.memory and read.any():
                layout = Layout(tree, nodes[read], chunk.key_nodes, tile=1)
                key, value = chunk.memory
                at = tree.positions[nodes[read]]
                output = run(block, hidden[read], at, lambda q, k, v, s: layout(q, key, value, s))
                self._write(nodes[read], output)
        if not chunk.memory:
            raise Unsupported("its blocks do not use the attention interface")
        return chunk

    def _write(self, nodes: Index, states: Tensor) -> None:
        self.hidden.index_copy_(0, torch.from_numpy(nodes).to(self.hidden.device), states)

    def _read(self) -> None:
        last = len(self.network.blocks)
        for number, (request, (nodes, at)) in enumerate(
            zip(self.requests, self.plan.reads, strict=True)
        ):
            if self.done in request.states(last):
                value = request.read(self.network.head, self.hidden[nodes], at, self.done == last)
                self.readings[f"{number}.{self.done}"] = value.cpu()

    def answers(self) -> list[Tensor]:
        answers = []
        for number, request in enumerate(self.requests):
            states = request.states(len(self.network.blocks))
            values = [self.readings[f"{number}.{state}"] for state in states]
            answers.append(torch.stack(values, 1) if len(values) > 1 else values[0])
        return answers
