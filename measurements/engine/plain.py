"""Ordinary forward passes with hooks. They check each sweep, and serve where a sweep cannot.

They share no code with the sweep's tree, attention or writing. They always compute in float32, so
beside a half-precision sweep they also measure the rounding.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from paperclaims.measurements.engine.half import widened
from paperclaims.measurements.engine.head import forwarding
from paperclaims.measurements.engine.network import Arguments, Network, hidden_of
from paperclaims.measurements.engine.runs import Change, Given, Row, Run, Source, moment
from paperclaims.measurements.errors import NotRun

# Runs of one length share a pass up to this many tokens. Nothing is ever padded.
BATCH_TOKENS = 1024
Place = tuple[int, str]  # a layer and a part


class _Enough(Exception):
    """Ends a pass when nothing later is read."""


@dataclass
class _Pass:
    """What is wanted of one run, and then what it gave."""

    run: Run
    level: int
    scored: int = 0
    wanted: dict[Place, set[int]] = field(default_factory=lambda: defaultdict(set))
    found: dict[Place, dict[int, Tensor]] = field(default_factory=dict)
    logits: Tensor = field(default_factory=lambda: torch.empty(0))


class PlainPasses:
    """Call `run`, or else `step` for each layer in turn, and then take each row's `values`.

    With `alone`, a run that is read has a pass to itself.
    """

    def __init__(self, network: Network, rows: Sequence[Row], *, alone: bool) -> None:
        self.network = network
        self._passes: dict[Run, _Pass] = {}
        self._means: dict[tuple[Source, Place], Tensor] = {}
        self._waiting: list[tuple[list[Arguments], Tensor]] = []
        for row in rows:
            own = self._pass_of(row.run)
            own.scored = max(own.scored, row.scored)
            for layer in row.layers:
                own.wanted[layer, row.part].update(row.positions)
        apart = {row.run for row in rows} if alone else set()
        alike = defaultdict(list)
        for number, (run, own) in enumerate(self._passes.items()):
            alike[own.level, len(run.ids), number if run in apart else -1].append(own)
        self.batches = [
            group[start : start + size]
            for (_, length, _), group in sorted(alike.items())
            for size in [max(BATCH_TOKENS // length, 1)]
            for start in range(0, len(group), size)
        ]
        self.depth = max(((_end(batch) + 1) // 2 for batch in self.batches), default=0)

    def _pass_of(self, run: Run) -> _Pass:
        if run not in self._passes:
            level = 0
            for change in run.changes:
                if isinstance(source := change.value, Source):
                    for other, positions in zip(source.runs, source.positions, strict=True):
                        theirs = self._pass_of(other)
                        theirs.wanted[change.layer, change.part].update(positions)
                        level = max(level, theirs.level + 1)
            self._passes[run] = _Pass(run, level)
        return self._passes[run]

    def values(self, row: Row) -> tuple[Tensor, Tensor]:
        """[position, layer, unit, channel], and the model's own logits [position, token]."""
        own = self._passes[row.run]
        layers = [own.found[layer, row.part] for layer in row.layers]
        values = [torch.stack([found[at] for found in layers]) for at in row.positions]
        return torch.stack(values), own.logits[len(own.logits) - row.scored :]

    def run(self) -> None:
        for batch in self.batches:
            self._forward(batch)

    def _forward(self, batch: list[_Pass]) -> None:
        network = self.network

        def before(layer: int, block: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
            self._visit(batch, (layer, "resid"), (hidden := args[0].clone())[:, :, None])
            if _end(batch) <= 2 * layer:
                raise _Enough
            held.enter_context(network.holding(layer))
            held.enter_context(self._inside(batch, layer))
            return hidden, *args[1:]

        def after(block: nn.Module, args: Any, output: Any) -> None:
            held.close()
            if block is network.blocks[-1]:
                self._visit(batch, (len(network.blocks), "resid"), hidden_of(output)[:, :, None])

        with ExitStack() as hooks, ExitStack() as held, suppress(_Enough):
            for layer, block in enumerate(network.blocks):
                hooks.enter_context(block.register_forward_pre_hook(partial(before, layer)))
                hooks.enter_context(block.register_forward_hook(after))
            self._call_model(batch)

    def step(self, layer: int) -> None:
        """All passes go through one block, which the caller holds, so a stream is read once."""
        blocks = self.network.blocks
        if layer == 0:
            all_calls = [self.network.calls(input_ids=self._ids(batch)) for batch in self.batches]
            self._waiting = [(calls, calls[0][0][0]) for calls in all_calls]
        for number, batch in enumerate(self.batches):
            calls, hidden = self._waiting[number]
            if _end(batch) >= 2 * layer:
                self._visit(batch, (layer, "resid"), hidden[:, :, None])
            if layer == len(blocks) and any(own.scored for own in batch):
                with forwarding(blocks, lambda *_, hidden=hidden, **__: hidden):
                    self._call_model(batch)
            elif _end(batch) > 2 * layer:
                with self._inside(batch, layer):
                    args, kwargs = calls[layer]
                    output = blocks[layer](hidden, *args[1:], **kwargs)
                self._waiting[number] = calls, hidden_of(output)

    def _ids(self, batch: list[_Pass]) -> Tensor:
        return torch.tensor([own.run.ids for own in batch], device=self.network.device)

    def _call_model(self, batch: list[_Pass]) -> None:
        kept = max(1, *(own.scored for own in batch))
        with self.network.forgetting():
            output = self.network.model(self._ids(batch), use_cache=False, logits_to_keep=kept)
        for own, logits in zip(batch, output.logits, strict=True):
            own.logits = logits[-kept:].to(self.network.head.output.weight.device, torch.float32)

    @contextmanager
    def _inside(self, batch: list[_Pass], layer: int) -> Iterator[None]:
        block, length = self.network.blocks[layer], len(batch[0].run.ids)
        places = {p for own in batch for p in (*own.wanted, *(c[:2] for c in own.run.changes))}
        parts = {part for at, part in places if at == layer} - {"resid"}
        added: list[Tensor] = []

        def visit(part: str, values: Tensor) -> None:
            self._visit(batch, (layer, part), values)
            if part in ("attn", "mlp"):
                added.append(values[:, :, 0].clone())

        def attended(module: nn.Module, args: Any, output: Any) -> None:
            self._visit(batch, (layer, "pattern"), output[1].transpose(1, 2))

        def check_sum(module: nn.Module, args: Any, output: Any) -> None:
            hidden = hidden_of(output)
            error = args[0].to(hidden.device) + sum(added) - hidden
            if error.abs().max() > 1e-4 * hidden.abs().max():
                raise NotRun(
                    f"what the attention and the MLP of {type(block).__name__} add to the "
                    'residual cannot be found. Use "resid", "head" or "neuron"'
                )

        with widened(block), ExitStack() as hooks:
            if parts & {"attn", "mlp"}:
                parts |= {"attn", "mlp"}
                hooks.enter_context(block.register_forward_hook(check_sum, prepend=True))
            for part, tap in self.network.taps(layer).items() if parts else ():
                if part == "pattern" and part in parts:
                    hooks.enter_context(tap.module.register_forward_hook(attended))
                elif part in parts:
                    hooks.enter_context(tap.hook(length, partial(visit, part)))
            yield

    def _visit(self, batch: list[_Pass], place: Place, values: Tensor) -> None:
        """`values` are [run, position, unit, channel]."""
        for own, states in zip(batch, values, strict=True):
            for change in own.run.changes:
                if change[:2] == place:
                    self._apply(change, states)
            if positions := sorted(own.wanted.get(place, ())):
                found = states[positions].to(self.network.device)
                own.found[place] = dict(zip(positions, found, strict=True))

    def _apply(self, change: Change, states: Tensor) -> None:
        units, value = list(change.units or range(states.shape[1])), change.value
        for at, item in zip(change.positions, change.items, strict=True):
            old = states[at, units]
            if isinstance(value, Source):
                new = self._mean(value, change[:2])[item, units].to(old.device)
            elif isinstance(value, Given):
                vector = torch.tensor(value.vectors[item]).view(old.shape)
                if change.how == "remove":
                    unit = (vector.double() / vector.double().norm()).float().to(old.device)
                    new = old - (old * unit).sum() * unit
                else:
                    assert change.how == "add", "an injection is never a request's"
                    new = old + vector.to(old.device)
            else:
                new = torch.zeros_like(old)
            states[at, units] = new

    def _mean(self, source: Source, place: Place) -> Tensor:
        if (source, place) not in self._means:
            each = [
                torch.stack([self._passes[run].found[place][at] for at in positions])
                for run, positions in zip(source.runs, source.positions, strict=True)
            ]
            self._means[source, place] = torch.stack(each).mean(0)
        return self._means[source, place]


def _end(batch: list[_Pass]) -> int:
    """The last moment that is read."""
    return max(moment(*place) for own in batch for place in own.wanted)
