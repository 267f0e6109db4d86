"""Splits the rows of some requests into sweeps that each fit in memory. Needs no weights."""

from collections.abc import Iterator, Sequence
from typing import Any

from paperclaims.measurements.engine.requests import Generate, Request
from paperclaims.measurements.engine.schedule import Wave

# What one sweep's states may take on a CPU. Larger waves share little more.
WAVE_BYTES = 1 << 30


def wave_budget(free: int, *, is_frugal: bool) -> int:
    """A power of two, so that reruns split alike. Each wave reads a streamed model again."""
    room = 1 << max(free // 3, 1).bit_length() - 1
    return min(room, WAVE_BYTES) if is_frugal else room


def node_bytes(config: Any) -> int:
    """A node's state, and beside it either its copy or its key and value."""
    heads = config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    keys = 2 * width * (getattr(config, "num_key_value_heads", None) or heads)
    return int(4 * (config.hidden_size + max(keys, config.hidden_size)))


def is_swept(request: Request) -> bool:
    return bool(request.inputs) and not isinstance(request, Generate)


def waves(requests: Sequence[Request], blocks: int, budget: int, node: int) -> Iterator[Wave]:
    """A prompt's rows stay together, and similar prompts too, since they share the most."""
    makers = {number: r.rows(blocks) for number, r in enumerate(requests) if is_swept(r)}
    cases = sorted(
        (inputs[request.prompt_of(case)], number, case)
        for number, request in enumerate(requests)
        if number in makers and (inputs := request.inputs)
        for case in range(request.count)
    )
    wave, needed = Wave(), 0
    for _, number, case in cases:
        for row in range(case, len(requests[number]), requests[number].count):
            wave.add(number, row, makers[number](row))
            # What the first row needs, such as the prompts of a mean, each wave would need again.
            needed = needed or wave.size(node)
            if wave.size(node) > max(budget, 2 * needed):
                yield wave
                wave, needed = Wave(), 0
    if wave.count:
        yield wave
