"""Answer requests with spot-checked sweeps, or with plain passes where those cannot run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from paperclaims.measurements.engine.attention import Unsupported
from paperclaims.measurements.engine.checking import checked_rows, repeat_reply
from paperclaims.measurements.engine.generation import Reply, batches, generate
from paperclaims.measurements.engine.kernels import fast_kernels
from paperclaims.measurements.engine.loading import free_memory
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.plain import PlainPasses
from paperclaims.measurements.engine.requests import ID_SCALE, Cosines, Generate, Request
from paperclaims.measurements.engine.sampling import Sampling, row_seeds
from paperclaims.measurements.engine.schedule import Wave
from paperclaims.measurements.engine.snapshots import Snapshots, Tensors
from paperclaims.measurements.engine.sweep import Sweep
from paperclaims.measurements.engine.waves import is_swept, node_bytes, wave_budget, waves
from paperclaims.measurements.progress import progress

# `values` is the answer; `plain` is the plain pass's version of its rows `checked`.
Answer = dict[str, NDArray[np.generic]]
PLAIN_ROWS = 64
# Given how many of its steps are done, a task takes the rest, and yields its share done after each.
Task = Callable[[int], Iterator[float]]


class _Check:
    """Plain passes for some rows of some requests."""

    def __init__(
        self, network: Network, chosen: Sequence[tuple[Request, Sequence[int]]], *, alone: bool
    ) -> None:
        self.head, self.rows = network.head, []
        for request, numbers in chosen:
            make = request.rows(len(network.blocks))
            self.rows.append([(request, number, make(number)) for number in numbers])
        rows = [row for group in self.rows for *_, row in group]
        self.passes = PlainPasses(network, rows, alone=alone)

    def results(self) -> Iterator[Tensor]:
        for group in self.rows:
            found = [r.plain(self.head, n, row, *self.passes.values(row)) for r, n, row in group]
            yield torch.stack(found).cpu()


class _Measuring:
    """`state` is all that a snapshot needs: each request's rows so far, and a sweep's states."""

    def __init__(
        self, network: Network, requests: Sequence[Request], state: Tensors, plainly: bool
    ) -> None:
        self.network, self.requests, self.state, self.plainly = network, requests, state, plainly
        self.checked = [[] if plainly else checked_rows(r, network) for r in requests]
        swept = zip(requests, self.checked, strict=True)
        self.check = _Check(network, [p for p in swept if p[1] and is_swept(p[0])], alone=True)
        self._rides_along = bool(network.stream)  # so that each weight is read once for both

    def tasks(self) -> Iterator[tuple[int, Task]]:
        """With the rows that each answers. A resumed job lists the same."""
        network, requests = self.network, self.requests
        if not self.plainly:
            is_frugal = network.device.type == "cpu" and not network.stream
            budget = wave_budget(free_memory(str(network.device)), is_frugal=is_frugal)
            budget = int(self.state.setdefault("budget", torch.tensor(budget)))
            node = node_bytes(network.model.config)
            for wave in waves(requests, len(network.blocks), budget, node):
                yield wave.count, partial(self._sweep, wave)
        for number, request in enumerate(requests):
            if isinstance(request, Generate):
                yield from self._generations(number, request)
            elif self.plainly and request.inputs:
                for start in range(0, len(request), PLAIN_ROWS):
                    rows = range(len(request))[start : start + PLAIN_ROWS]
                    yield len(rows), partial(self._plain, number, rows)

    def _put(self, number: int, rows: Any, values: Tensor, slot: int = 0, layers: int = 0) -> None:
        """With `layers`, these values are for just one of them."""
        if (name := str(number)) not in self.state:
            shape = len(self.requests[number]), *[layers] * bool(layers), *values.shape[1:]
            self.state[name] = torch.zeros(shape)
        self.state[name][(rows, slot) if layers else rows] = values.float().cpu()

    def _sweep(self, wave: Wave, done: int) -> Iterator[float]:
        network = self.network
        sweep = Sweep(network, wave, done, self.state.pop("hidden", None))
        passes, rides, self._rides_along = self.check.passes, self._rides_along, False
        depth = max(sweep.plan.depth, passes.depth * rides)
        for layer in range(0 if rides else done, depth + 1):
            with network.holding(layer) if layer < depth else nullcontext():
                if rides:
                    passes.step(layer)
                if not done <= layer <= sweep.plan.depth:
                    continue
                self.state.pop("hidden", None)
                # The fast product keeps a second copy of the head, for which streaming has no room.
                with nullcontext() if network.stream else fast_kernels(network.head.output):
                    self._read(sweep)
            self.state["hidden"] = sweep.hidden
            yield sweep.plan.share_done(layer + 1)
        self.state.pop("hidden", None)

    def _read(self, sweep: Sweep) -> None:
        for reading, values in sweep.step():
            request, layers = self.requests[reading.request], reading.rows[0].layers
            found = request.read(self.network.head, values, reading)
            slot = layers.index(reading.layer), len(layers) * request.has_layers
            self._put(reading.request, reading.numbers, found, *slot)

    def _plain(self, number: int, rows: range, done: int) -> Iterator[float]:
        if not done:
            check = _Check(self.network, [(self.requests[number], rows)], alone=False)
            check.passes.run()
            self._put(number, np.array(rows), next(check.results()))
            yield 1

    def _generations(self, number: int, request: Generate) -> Iterator[tuple[int, Task]]:
        runs, prompts = request.runs(len(self.network.blocks)), request.inputs
        seeds = row_seeds(request.seed, (np.array(ids).tobytes() for ids in prompts))
        cases = sorted(range(request.count), key=prompts.__getitem__)
        order = [(cell, case) for case in cases for cell in range(request.grid.cells)]

        def task(rows: list[tuple[int, int]], done: int) -> Iterator[float]:
            if done:
                return
            replies = [Reply(partial(runs.run, cell, case), seeds[case]) for cell, case in rows]
            how = request.tokens, Sampling(request.temperature, request.top_p), request.stops or ()
            with nullcontext() if self.plainly else fast_kernels(self.network.model):
                generate(self.network, replies, *how, plainly=self.plainly)
            values = np.zeros((len(rows), 2, request.tokens), np.float32)
            values[:, 0] = -1 / ID_SCALE
            for found, reply in zip(values, replies, strict=True):
                found[0, : len(reply.tokens)] = np.array(reply.tokens) / ID_SCALE
                found[1, : len(reply.logits)] = reply.logits
            numbers = np.array([cell * request.count + case for cell, case in rows])
            self._put(number, numbers, torch.from_numpy(values))
            yield 1

        for part in batches([(len(prompts[case]) + request.tokens, 1) for _, case in order]):
            yield len(order[part]), partial(task, order[part])

    def answers(self) -> Iterator[Answer]:
        network = self.network
        if self._rides_along or not network.stream:
            self.check.passes.run()
        repeats = self.check.results()
        for number, (request, rows) in enumerate(zip(self.requests, self.checked, strict=True)):
            is_static = isinstance(request, Cosines)
            values = request.of(network.head).cpu() if is_static else self.state[str(number)]  # type: ignore[attr-defined]
            if not rows:
                plain = values[:0]
            elif isinstance(request, Cosines):
                plain = torch.stack([request.plainly(network.head, row) for row in rows]).cpu()
            elif isinstance(request, Generate):
                plain = torch.stack([repeat_reply(network, request, r, values[r]) for r in rows])
            else:
                plain = next(repeats)
            checked = np.array(rows, np.int64)
            yield {
                "values": values.contiguous().numpy(),
                "checked": checked,
                "plain": plain.numpy(),
            }


def _measure(
    network: Network,
    requests: Sequence[Request],
    label: str,
    snapshots: Snapshots | None,
    plainly: bool,
) -> list[Answer]:
    count, state = snapshots.latest() if snapshots else (0, {})
    if not state or bool(state["place"][2]) != plainly:
        state = {"place": torch.tensor([0, 0, plainly])}
    first, done, _ = state["place"].tolist()  # tasks finished, and steps of the next
    measuring, finished = _Measuring(network, requests, state, plainly), 0
    with progress(label, sum(len(request) for request in requests if request.inputs)) as bar:
        for number, (rows, task) in enumerate(measuring.tasks()):
            if number >= first:
                done *= number == first
                for step, share in enumerate(task(done), done + 1):
                    bar.update(finished + share * rows - bar.n)
                    state["place"], count = torch.tensor([number, step, plainly]), count + 1
                    if snapshots:
                        snapshots.offer(count, lambda: state)
            finished += rows
    return list(measuring.answers())


@torch.inference_mode()
def measure(
    network: Network,
    requests: Sequence[Request],
    *,
    label: str = "measuring",
    plainly: bool = False,
    snapshots: Snapshots | None = None,
) -> tuple[list[Answer], str]:
    """Each bound request's answer, and the name of the engine that gave them.

    When plain passes give the answers, no row is checked: a pass would agree with itself.
    """
    try:
        if plainly:
            raise Unsupported("the suite asks for them")
        if any(request.inputs for request in requests):
            network.check_sweepable()
        answers = _measure(network, requests, label, snapshots, plainly=False)
    except Unsupported as reason:
        engine = f"plain passes in float32, because {reason}"
    else:
        return answers, "streamed sweep" if network.stream else "sweep"
    return _measure(network, requests, f"{label} (plain passes)", snapshots, plainly=True), engine
