"""How fast a device runs a model, from a short timing of one block with random weights."""

import copy
import tempfile
import time
from collections.abc import Callable
from functools import partial
from math import nan
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from paperclaims.measurements.engine.attention import Unsupported
from paperclaims.measurements.engine.half import stays_narrow
from paperclaims.measurements.engine.kernels import fast_kernels, keep_freed_memory
from paperclaims.measurements.engine.loading import skeleton
from paperclaims.measurements.engine.network import Network, find_blocks
from paperclaims.measurements.engine.runs import Row, Run
from paperclaims.measurements.engine.sweep import last_states
from paperclaims.measurements.models.model import Model

TOKENS, LENGTH = 4096, 32  # of the timed model's vocabulary, and of a prompt
ENOUGH_SECONDS = 0.1  # a batch grows until it takes this long


class Pace(NamedTuple):
    """In seconds."""

    token: float  # through one block
    call: float  # of one block, with hardly a token
    logits: float  # of one state, over the whole vocabulary

    def seconds(self, work: float, calls: float, logits: float) -> float:
        return work * self.token + calls * self.call + logits * self.logits


UNKNOWN = Pace(nan, nan, nan)  # of plain passes


def _one_block(model: Model, device: str) -> Network:
    config, dtype = copy.deepcopy(model.checkpoint.config), getattr(torch, model.spec.dtype)
    config.vocab_size, config.pad_token_id = TOKENS, None
    config.bos_token_id = config.eos_token_id = 0
    with tempfile.TemporaryDirectory() as folder:
        config.save_pretrained(folder)
        module = skeleton(Path(folder))
    prefix, blocks = find_blocks(module)
    del blocks[1:]
    module.config.num_hidden_layers, weights = 1, {}
    for name, p in module.named_parameters(remove_duplicate=False):
        kind = dtype if name.startswith(f"{prefix}.") and stays_narrow(p) else torch.float32
        weights[name] = torch.empty(p.shape, dtype=kind, device=device).uniform_(-0.02, 0.02)
    module.load_state_dict(weights, strict=False, assign=True)
    return Network(module.to(device), dtype)


def _fastest(run: Callable[[], Tensor]) -> float:
    def timed() -> float:
        start = time.perf_counter()
        run()[0, 0].item()  # which waits for the device
        return time.perf_counter() - start

    return min(timed() for _ in range(3))


@torch.inference_mode()
def time_model(model: Model, device: str) -> Pace:
    keep_freed_memory()
    network, rng = _one_block(model, device), np.random.default_rng(0)
    try:
        network.check_sweepable()
    except Unsupported:
        return UNKNOWN

    def sweep(prompts: int, length: int) -> float:
        ids = rng.integers(TOKENS, size=(prompts, length)).tolist()
        rows = [Row(Run(tuple(each)), tuple(range(length)), (1,)) for each in ids]
        return _fastest(partial(last_states, network, rows))

    with fast_kernels(network.model):
        call, prompts, most = sweep(1, 1), 1, 32 if device == "cpu" else 512
        while (seconds := sweep(prompts, LENGTH)) < max(
            ENOUGH_SECONDS, 3 * call
        ) and prompts < most:
            prompts *= 2
        states = torch.ones(256, network.width).to(device)
        head = _fastest(lambda: network.head.logits(states).softmax(-1))
    per_state = head / len(states) * model.vocab_size / TOKENS
    return Pace(seconds / (prompts * LENGTH), call, per_state)
