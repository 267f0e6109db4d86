"""Patching, ablation and steering: ours whole, and each peer on an even sample of a grid."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.common import Cost, Meter, agree, report, timed
from benchmarks.grids import Cache, Grid, Heads, Neurons, Paths, Positions, Prompts
from benchmarks.peers import RESID, Hooks, Site, TransformerLens
from paperclaims import Activations, Add, At, Generate, Logits, PerPrompt
from paperclaims.measurements.engine.cost import cost
from paperclaims.measurements.engine.requests import Request
from paperclaims.measurements.evidence.live import LiveModel

SAMPLED_LAYERS = 4
STACKS = (1, 4)  # cells in one pass; a tuned peer gets the faster
REPLY_TOKENS = 20
Cells = list[tuple[int, int]]


def sample_passes(grid: Grid, stack: int) -> list[Cells]:
    """A peer's cost is linear in the layer, so the layers lie evenly about the middle one."""
    rows = np.linspace(0, len(grid.layers) - 1, SAMPLED_LAYERS).round().astype(int).tolist()
    columns = np.linspace(0, grid.columns - 1, SAMPLED_LAYERS * stack).round().astype(int).tolist()
    return [
        [(grid.layers[row], column) for column in columns[number::SAMPLED_LAYERS]]
        for number, row in enumerate(rows)
    ]


def _stacked(grid: Grid, cells: Cells, own: Cache, donor: Cache, skips: bool) -> dict[Site, Any]:
    """The visits of one pass, whose rows are all prompts for each cell in turn."""
    steps: dict[Site, list[tuple[int, Callable[[Tensor], Any]]]] = defaultdict(list)
    for number, (layer, column) in enumerate(cells):
        if skips:
            state = own[entry := Site(layer, RESID)]
            steps[entry].append((number, partial(Tensor.copy_, other=state)))
        for site, change in grid.changes(layer, column, own, donor):
            steps[site].append((number, change))

    def visit(site: Site, values: Tensor) -> None:
        for number, change in steps[site]:
            change(values.chunk(len(cells))[number])

    return {site: partial(visit, site) for site in steps}


class Race:
    """One model and its prompts, for us and for each peer."""

    def __init__(self, model: LiveModel, prompts: Prompts, peers: Sequence[Hooks]) -> None:
        self.model, self.prompts = model, prompts
        self.meters = {peer: Meter(peer.model) for peer in peers}
        self.config, self.ids = model.weights.checkpoint.config, self._ids(prompts.own)
        self.unedited = Logits(prompts.own, PerPrompt(prompts.answers))
        self.answers = torch.tensor(self.unedited.bound(model.chat).fields["tokens"].values)
        # Everyone's weights are loaded and warm before any timing.
        model.measure(self.unedited)
        for peer in peers:
            peer.replies(self.ids, {Site(1, RESID): lambda _: None}, 2)

    def _ids(self, prompts: Sequence[str]) -> Tensor:
        return torch.tensor(Logits(prompts, [0]).bound(self.model.chat).inputs)

    def _ours(self, request: Request) -> tuple[Cost, Any]:
        """As a user asks: with tokenising, planning, the spot check and storing the answer."""
        seconds, (values,) = timed(self.model.measure, request)
        return Cost(seconds, cost([request.bound(self.model.chat)], self.config).work), values

    def _passes(self, peer: Hooks, grid: Grid, caches: Any, passes: list[Cells]) -> Tensor:
        """[cell, prompt, answer]"""
        found = [
            peer.logits(
                self.ids.repeat(len(cells), 1),
                _stacked(grid, cells, caches[0], caches[1], skips=peer.is_tuned),
                self.answers.repeat(len(cells), 1),
            )
            for cells in passes
        ]
        return torch.cat(found).unflatten(0, (-1, len(self.ids)))  # type: ignore[no-any-return]

    def _theirs(self, peer: Hooks, grid: Grid, ours: Any) -> Iterator[tuple[str, Cost]]:
        """The whole grid's cost, in each way that this peer may run it."""
        meter, donors = self.meters[peer], self._ids(grid.donors or self.prompts.own)
        needed = grid.own_sites() + grid.sites(RESID) * peer.is_tuned
        patched = grid.sites(grid.part) if grid.donors else []
        if isinstance(peer, TransformerLens) and grid.has_helper:
            name = f"{peer.name}'s helper"
            reading, cache = meter(peer.cached, donors, patched)

            def run(passes: list[Cells]) -> Tensor:
                cells = [cell for (cell,) in passes]
                return peer.with_helper(grid.part, self.ids, cache, cells, self.answers)
        else:
            name, pairs = peer.name, ((self.ids, needed), (donors, patched))
            reading, caches = meter(lambda: [peer.read(*p) if p[1] else {} for p in pairs])
            run = partial(self._passes, peer, grid, caches)
        for stack in STACKS if peer.is_tuned else STACKS[:1]:
            sampled, found = meter(run, passes := sample_passes(grid, stack))
            layers, columns = np.concatenate(passes).T
            agree(name, found, ours[layers - grid.layers[0], columns])
            scale = len(grid.layers) * grid.columns / len(layers)
            yield (
                name + f", batch {stack * len(self.ids)}" * peer.is_tuned,
                reading + sampled * scale,
            )

    def grid(self, grid: Grid) -> None:
        ours, values = self._ours(replace(self.unedited, edits=grid.edit()))
        work = f"{self.model.name}, {grid.name}, {len(grid.layers) * grid.columns:,} cells"
        for peer in self.meters:
            ways = self._theirs(peer, grid, values)
            report(work, *min(ways, key=lambda way: way[1].seconds), ours)

    def steering(self) -> None:
        """Nothing is sampled here: every peer writes every reply."""
        layer = self.model.blocks // 2
        ((love, hate),) = self.model.measure(
            Activations(["I love", "I hate"], At("resid", layer, -1))
        )
        edit, vector = Add(At("resid", layer), love - hate), torch.tensor(love - hate).float()
        ours, values = self._ours(Generate(self.prompts.own, REPLY_TOKENS, edit, stops=()))
        visits = {Site(layer, RESID): lambda states: states.add_(vector)}
        for peer, meter in self.meters.items():
            theirs, found = meter(peer.replies, self.ids, visits, REPLY_TOKENS)
            agree(peer.name, found, values, 0)
            report(f"{self.model.name}, {REPLY_TOKENS} steered tokens", peer.name, theirs, ours)


@torch.no_grad()
def compare(model: LiveModel, prompts: Prompts, peers: Sequence[Hooks], *, maps: bool) -> None:
    """With `maps`, the four grids of patches too."""
    race = Race(model, prompts, peers)
    about = race.config, race.ids.shape[1]
    donors = {"late": prompts.late, "from the third token": prompts.early}
    for kind, name in ((Positions, "layer by position"), (Heads, "every head")) if maps else ():
        for where, some in donors.items():
            race.grid(kind(f"{name}, prompts differ {where}", *about, some))
    race.grid(Paths("path patching", *about, prompts.late))
    race.grid(Neurons("neuron sweep", *about, []))
    race.steering()
