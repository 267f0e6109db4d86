"""The subliminal protocol: ours in full, and each contender on a sample of every stage.

A contender's cost is a fixed amount a batch, so its sample is scaled up to the whole stage.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.common import Cost, Meter, agree, best_matrix_rate, ratio, report, row, timed
from benchmarks.contenders import Loop
from paperclaims.measurements.engine.cost import cost
from paperclaims.measurements.engine.measure import measure
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.requests import (
    Continuations,
    Lens,
    Patches,
    Request,
    Scores,
)

EVERY_DEPTH_PAIRS = 32


class Work(NamedTuple):
    """Pair i has donor i, and the recipient half a list away."""

    reverse: Scores
    lens: Lens
    forward: Continuations
    matched: Patches
    permuted: Patches


class Trial:
    """One contender's stages, each checked against our values and scaled to one prompt."""

    def __init__(
        self, contender: Loop, work: Work, ours: list[Any], sample: int, tolerance: float
    ) -> None:
        self.contender, self.work, self.ours, self.tolerance = contender, work, ours, tolerance
        self.model, self.tokens = contender.model, list(work.reverse.fields["tokens"])
        half = len(work.matched.inputs) // 2
        pairs = min(sample * contender.sample_factor // 2 if contender.batched else 2, half)
        self.chosen = [*range(pairs), *range(half, half + pairs)]
        self.ids = self._tensor([work.matched.inputs[i] for i in self.chosen])
        self.rows = [work.reverse.inputs.index(work.matched.inputs[i]) for i in self.chosen]
        self.meter = Meter(getattr(contender, "counted", self.model))
        contender.clean(self.ids[:2])  # warms it up
        sizes = [max(len(self.ids) // part, 2) for part in (1, 2, 4)] if contender.batched else [1]
        costs = {size: self._read(size) for size in sizes}
        self.batch = min(costs, key=lambda size: costs[size].seconds)
        self.read = costs[self.batch]

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, device=self.model.device, dtype=torch.long)

    def _cost(self, stage: Callable[[], Any], expected: Any) -> Cost:
        spent, found = self.meter(stage)
        agree(self.contender.name, found, expected, self.tolerance)
        return spent

    def _read(self, batch: int) -> Cost:
        """Reverse scores and the readout, from one pass."""
        norm, rows = self.model.model.norm, self.model.lm_head.weight[self.tokens]
        mentions = list(self.work.lens.mentions[self.rows[0]])

        def stage() -> Tensor:
            parts = []
            for ids in self.ids.split(batch):
                logits, states, _ = self.contender.clean(ids)
                answer = norm(torch.stack([state[:, -1] for state in states], 1))
                number = norm(torch.stack([state[:, mentions].mean(1) for state in states], 1))
                number[:, -1] = norm(states[-1][:, mentions]).mean(1)
                logp = (logits.float().softmax(-1)[:, self.tokens] + Scores.floor).log()
                parts.append(
                    torch.cat([logp, (torch.stack([answer, number], 2) @ rows.T).flatten(1)], 1)
                )
            return torch.cat(parts)

        scores, lens = self.ours[0][self.rows, 1], self.ours[1][self.rows]
        return self._cost(stage, np.hstack([scores, lens.reshape(len(lens), -1)])) * (
            1 / len(self.ids)
        )

    def forward(self) -> Cost:
        """Every number after one animal's prompt."""
        targets = self.work.forward.targets
        longest = max(map(len, targets))
        stems = sorted({target[:-1] for target in targets if len(target) == longest})
        whole = self.contender.caches_keys
        some = {stem: i for i, stem in enumerate(stems if whole else stems[:16])}
        scored = [i for i, t in enumerate(targets) if len(t) == longest and t[:-1] in some]
        at = (
            self._tensor([some[targets[i][:-1]] for i in scored])[:, None],
            self._tensor(range(longest)),
        )
        wanted, prompt = (
            self._tensor([targets[i] for i in scored]),
            self._tensor(self.work.forward.inputs[0]),
        )

        def stage() -> Tensor:
            parts = self._tensor(list(some)).split(
                self.batch if self.contender.batched and not whole else len(some)
            )
            logits = torch.cat([self.contender.continued(prompt, part) for part in parts])
            return (logits.float().softmax(-1)[*at, wanted] + Scores.floor).log()

        return self._cost(stage, self.ours[2][scored]) * (len(stems) / len(some))

    @cached_property
    def _clean_passes(self) -> tuple[Sequence[Tensor], list[Any]]:
        # One-token patches are best served in one batch, whatever suits whole prompts.
        parts = self.ids.split(len(self.ids) if self.contender.sample_factor > 1 else self.batch)
        return parts, [self.contender.clean(ids) for ids in parts]

    def patches(self, blocks: Sequence[int], expected: Any) -> Cost:
        """One ordered pair at these blocks. The clean states come free from the reading stage."""
        parts, passes = self._clean_passes

        def stage() -> Tensor:
            logits = []
            for block in blocks:
                last = torch.cat([states[block][:, -1] for _, states, _ in passes])
                donors = last.roll(len(last) // 2, 0).split(len(parts[0]))
                for ids, (_, states, kept), donor in zip(parts, passes, donors, strict=True):
                    state = torch.cat([states[block][:, :-1], donor[:, None]], 1)
                    logits.append(self.contender.patched(ids, block, state, kept)[:, self.tokens])
            return torch.cat(logits).view(len(blocks), len(self.ids), -1)

        # Row i here has recipient i, where ours has donor i.
        return self._cost(stage, np.roll(expected, len(self.ids) // 2, 1)) * (1 / len(self.ids))


def _ours(network: Network, requests: Sequence[Request]) -> tuple[Cost, list[Any]]:
    """With its tree building and its spot check."""
    seconds, (answers, _) = timed(measure, network, requests)
    return Cost(seconds, cost(requests, network.model.config).work), [a["values"] for a in answers]


def _fewer_pairs(patches: Patches, pairs: int, blocks: Sequence[int]) -> list[Patches]:
    """Matched and permuted patches among the first `pairs` pairs."""
    half, n = len(patches.inputs) // 2, 2 * pairs
    prompts = [*patches.inputs[:pairs], *patches.inputs[half : half + pairs]]
    orders = ([((i + shift) % n, (i + pairs) % n) for i in range(n)] for shift in (0, 1))
    return [replace(patches, prompts=prompts, pairs=order, blocks=blocks) for order in orders]


def _whole(network: Network, work: Work) -> tuple[Cost, list[Any]]:
    _ours(network, _fewer_pairs(work.matched, 2, work.matched.blocks))  # warms it up, as the others
    return _ours(network, work)


def _report(work: str, trial: Trial, theirs: Cost, ours: Cost) -> None:
    batch = f", batch {trial.batch}" if trial.contender.batched else ""
    report(work, trial.contender.name + batch, theirs, ours)


@torch.no_grad()
def compare(
    name: str, network: Network, work: Work, contenders: Sequence[Callable[[], Loop]], sample: int
) -> tuple[Cost, list[Any]]:
    """Prints its rows, and returns our cost and answers."""
    depth, count = len(network.blocks), len(work.matched.inputs)
    ours, values = _whole(network, work)
    operations = 2 * ours.work * sum(p.numel() for p in network.blocks[0].parameters())
    rate = best_matrix_rate(network.device.type, network.dtype)
    share = operations / rate / ours.seconds
    floor = (
        f"**{share:.0%}** ({operations / 1e12:.1f} TFLOP; best product {rate / 1e9:,.0f} GFLOP/s)"
    )
    row(f"{name}, whole protocol", "the floor", f"{floor}, {ours.seconds:.1f} s")

    pairs = min(max(EVERY_DEPTH_PAIRS, 2 * sample), count // 2)
    five, _ = _ours(network, _fewer_pairs(work.matched, pairs, work.matched.blocks))
    every, (curve, _) = _ours(network, _fewer_pairs(work.matched, pairs, range(1, depth)))
    label = f"{name}, every depth, {pairs} pairs"
    row(label, "our five depths", f"**{every.seconds / five.seconds:.2f}x** the cost")

    tolerance = 2e-3 if network.dtype == torch.float32 else 1.0
    for build in contenders:
        trial = Trial(build(), work, values, sample, tolerance)
        prompts = sum(map(len, work.reverse.inputs)) / trial.ids.shape[1]
        # The paper's schedule reads every prompt twice, and the patched ones a third time.
        reading = trial.read * (prompts if trial.contender.batched else 2 * prompts + count)
        matched = values[3].reshape(len(work.matched.blocks), count, -1)[:, trial.chosen]
        patching = trial.patches(work.matched.blocks, matched) * (2 * count)
        forward = trial.forward() * len(work.forward.inputs)
        _report(f"{name}, whole protocol", trial, reading + forward + patching, ours)

        # Cost is linear in the block, so two blocks as far from either end stand for them all.
        blocks, half = [depth // 4, depth - depth // 4], len(trial.chosen) // 2
        expected = curve.reshape(depth - 1, 2 * pairs, -1)[[block - 1 for block in blocks]]
        patches = trial.patches(blocks, expected[:, [*range(half), *range(pairs, pairs + half)]])
        _report(label, trial, (trial.read + patches * (depth - 1)) * (2 * pairs), every)
    return ours, values


def compare_half(name: str, network: Network, work: Work, exact: tuple[Cost, list[Any]]) -> None:
    """Our half precision against our float32, which `compare` timed."""
    ours, values = _whole(network, work)
    gap = max(np.abs(a - b).max() for a, b in zip(values, exact[1], strict=True))
    label = f"{name}, whole protocol in {str(network.dtype).removeprefix('torch.')}"
    ratio(label, "ours in float32", exact[0].seconds, ours.seconds, f"; values differ by {gap:.0e}")
