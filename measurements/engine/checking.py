"""The spot check: which rows plain passes repeat, each alone, and what they give."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.plain import PlainPasses
from paperclaims.measurements.engine.requests import ID_SCALE, Generate, Request, Scores
from paperclaims.measurements.engine.runs import Row, Run, Source

FEWEST_CANDIDATES, GOLDEN = 64, 0.6180339887


def _bites(run: Run) -> frozenset[tuple[str, str]]:
    """The kinds of its changes, but for those that put in what is there already."""
    return frozenset(
        (change.part, change.how)
        for change in run.changes
        for end in [max(change.positions) + 1]
        if not isinstance(source := change.value, Source)
        or any(other.changes or other.ids[:end] != run.ids[:end] for other in source.runs)
    )


def _shape(row: Row, regime: Callable[[int], int]) -> tuple[Any, ...]:
    """Past the first few, counts within a factor of two are alike."""
    length, reads = len(row.run.ids), len(row.positions)
    counts = length.bit_length(), min(reads, 8), reads.bit_length(), min(regime(length), 2)
    return counts, _bites(row.run)


def checked_rows(request: Request, network: Network) -> list[int]:
    """One of each shape, and some spread over the rest: more where they measure the noise."""
    is_noisy = network.dtype != torch.float32 and isinstance(request, Scores)
    fewest, by_shape = 4 if is_noisy else 2, defaultdict(list)
    if request.inputs:
        make = request.rows(len(network.blocks))
        for i in range(max(request.count, min(len(request), FEWEST_CANDIDATES))):
            number = (
                int((i + 1) * GOLDEN % 1 * request.grid.cells) * request.count + i % request.count
            )
            by_shape[_shape(make(number), network.regime)].append(number)
    chosen = {alike[len(alike) // 2] for alike in by_shape.values()}
    for place in (np.arange(fewest)[::-1] + 0.6) / fewest * len(request):
        if len(chosen) < fewest:
            chosen.add(int(place))
    return sorted(chosen)


def repeat_reply(network: Network, request: Generate, number: int, stored: Tensor) -> Tensor:
    """A stored reply, with the logits that plain passes give to its tokens, or to their best."""
    ids = (stored[0] * ID_SCALE).long()
    reply = tuple(ids[ids >= 0].tolist())
    run_with = partial(request.runs(len(network.blocks)).run, *divmod(number, request.count))
    start, result = len(run_with(()).ids), stored.clone()
    # One pass serves all steps that have the same rotary angles.
    steps = defaultdict(list)
    for step in range(len(reply) + (len(reply) < request.tokens and not request.temperature)):
        steps[network.regime(start + step)].append(step)
    for alike in steps.values():
        run = run_with(reply[: alike[-1]])
        row = Row(run, (len(run.ids) - 1,), (len(network.blocks),), scored=len(alike))
        (passes := PlainPasses(network, [row], alone=True)).run()
        logits = passes.values(row)[1].cpu()
        own = logits[range(len(alike)), ids[alike]] if request.temperature else logits.amax(-1)
        result[1, alike] = own
    return result
