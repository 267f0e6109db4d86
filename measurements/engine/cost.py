"""What some requests will take, counted without weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from paperclaims.measurements.engine.attention import GATHERED_BYTES
from paperclaims.measurements.engine.generation import BATCH_TOKENS
from paperclaims.measurements.engine.head import UNEMBED_ROWS
from paperclaims.measurements.engine.requests import Generate, Request
from paperclaims.measurements.engine.schedule import Plan
from paperclaims.measurements.engine.sweep import CPU_CHUNK
from paperclaims.measurements.engine.waves import WAVE_BYTES, node_bytes, waves


class Cost(NamedTuple):
    work: int  # tokens times blocks
    sweeps: int
    memory: int  # in bytes, at the peak, beside the weights and the answers


def cost(requests: Sequence[Request], config: Any, budget: int = WAVE_BYTES) -> Cost:
    """For bound requests. Every reply is taken to run to its limit."""
    blocks, node = config.num_hidden_layers, node_bytes(config)
    work = sweeps = states = 0
    for wave in waves(requests, blocks, budget, node):
        done, nodes = Plan(wave).work()
        wave.nodes = nodes
        work, sweeps, states = work + done, sweeps + 1, max(states, wave.size(node))
    for request in requests:
        if isinstance(request, Generate):
            tokens = request.grid.cells * sum(len(p) + request.tokens - 1 for p in request.inputs)
            work += blocks * tokens
            states = max(states, min(tokens, BATCH_TOKENS) * blocks * node)
    longest = max((len(ids) for request in requests for ids in request.inputs), default=0)
    chunk = min(CPU_CHUNK * 24 * config.hidden_size * 4 + GATHERED_BYTES, 16 * states)
    logits = 8 * UNEMBED_ROWS * config.vocab_size
    spot_check = 12 * config.num_attention_heads * longest**2  # its attention is a whole matrix
    return Cost(work, sweeps, states + chunk + logits + spot_check)
