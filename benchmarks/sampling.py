"""What choosing a token costs, as a share of a decoding step with a large vocabulary."""

from functools import partial
from statistics import median

import numpy as np
import torch

from benchmarks.common import row, timed
from benchmarks.shapes import random_model
from paperclaims.measurements.engine.generation import Reply, generate
from paperclaims.measurements.engine.kernels import fast_kernels, keep_freed_memory
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.runs import Run
from paperclaims.measurements.engine.sampling import Sampling, choose

# SmolLM2-135M's blocks. A larger model's step takes longer, and its sampling does not.
SHAPE = {
    "vocab_size": 100_000,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "num_hidden_layers": 30,
}
ROWS, STEPS = 64, 16
# Of the logits. At the first, the nucleus is a few tokens, and at the second most of them.
SPREADS = {"peaked": 8.0, "flat": 1.0}


@torch.inference_mode()
def compare(device: str) -> None:
    keep_freed_memory()
    network = Network(random_model(SHAPE, device, torch.float32), torch.float32)

    def greedy(steps: int) -> float:
        runs = (partial(lambda first, more: Run((first, *more)), n) for n in range(ROWS))
        replies = [Reply(run, [0]) for run in runs]
        return timed(generate, network, replies, steps, Sampling(0, 1), ())[0]

    with fast_kernels(network.model):
        greedy(2)
        step = greedy(STEPS) / STEPS
    rng = np.random.default_rng(0)
    for name, spread in SPREADS.items():
        logits = spread * torch.randn(ROWS, SHAPE["vocab_size"], device=device)
        times = [timed(choose, logits, Sampling(0.7, 0.9), rng.random(ROWS))[0] for _ in range(9)]
        share = f"**{median(times) / step:.1%}** of the time"
        row(f"sampling from 100,000 tokens, {name}, top-p 0.9", "a decoding step", share)
