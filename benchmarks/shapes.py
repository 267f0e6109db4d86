"""The paper's Llama shapes with random weights, on a GPU. They show speed, never a finding."""

import copy
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks import protocol
from benchmarks.common import row, timed
from benchmarks.contenders import Loop
from benchmarks.protocol import Work
from paperclaims.claims.subliminal.protocol import block_inputs, permute_donors
from paperclaims.claims.subliminal.settings import DEPTHS
from paperclaims.measurements.engine.loading import skeleton
from paperclaims.measurements.engine.measure import measure
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.requests import Continuations, Lens, Patches, Scores
from paperclaims.measurements.engine.streaming import BlockStream
from paperclaims.measurements.engine.weights import locate_weights

_LLAMA = {"vocab_size": 128256, "num_key_value_heads": 8}
SHAPE_8B = _LLAMA | {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
}
SHAPE_70B = _LLAMA | {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_attention_heads": 64,
    "num_hidden_layers": 80,
}
# The 70B shape's 141 GB need not be on disk: this many blocks are, and are read in turn.
DISTINCT_BLOCKS = 2


def paper_shaped_work(depth: int, numbers: int = 1110, pairs: int = 128) -> Work:
    """Made-up tokens in the layout of the paper's Llama prompts: 80 long, the first 29 shared."""
    mentions, animals, count = (29, 35, 41), tuple(range(100, 118)), 2 * pairs

    def prompt(token: int) -> tuple[int, ...]:
        return tuple(token if at in mentions else at for at in range(80))

    prompts = [prompt(200 + number) for number in range(numbers)]
    recipients = np.roll(np.arange(count), pairs).tolist()
    matched, permuted = (
        Patches(
            prompts[:count],
            list(zip(donors, recipients, strict=True)),
            block_inputs(DEPTHS, depth),
            animals,
        )
        for donors in (range(count), permute_donors(count))
    )
    forward = Continuations([prompt(a) for a in animals], [(200 + n,) for n in range(numbers)])
    return Work(
        Scores(prompts, animals),
        Lens(prompts, [mentions] * numbers, animals),
        forward,
        matched,
        permuted,
    )


def random_model(shape: dict[str, int], device: str, dtype: torch.dtype) -> Any:
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(LlamaConfig(**shape), dtype=dtype)
    return model.eval().requires_grad_(False)


def resident(name: str, shape: dict[str, int], device: str, dtype: torch.dtype, work: Work) -> None:
    theirs = random_model(shape, device, dtype)
    ours = copy.deepcopy(theirs)
    for outer in (ours.model.embed_tokens, ours.model.norm, ours.lm_head):
        outer.float()
    protocol.compare(name, Network(ours, dtype), work, [lambda: Loop(theirs)], sample=16)


def streamed(name: str, shape: dict[str, int], device: str, dtype: torch.dtype, work: Work) -> None:
    with tempfile.TemporaryDirectory() as folder:
        random_model(shape | {"num_hidden_layers": DISTINCT_BLOCKS}, device, dtype).save_pretrained(
            folder
        )
        stored = locate_weights(skeleton(Path(folder)), sorted(Path(folder).glob("*.safetensors")))
        LlamaConfig(**shape).save_pretrained(folder)
        model = skeleton(Path(folder))
        sources = {
            weight: stored[re.sub(r"\d+", lambda n: str(int(n[0]) % DISTINCT_BLOCKS), weight)]
            for weight in model.state_dict()
        }
        if device == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        network = Network(model, dtype, BlockStream(model, sources, device, dtype))
        seconds, _ = timed(measure, network, work)
    peak = (
        f"**{torch.cuda.max_memory_allocated() / 1e9:.1f} GB** of GPU memory, "
        if device == "cuda"
        else ""
    )
    row(f"{name} streamed, cycling {DISTINCT_BLOCKS} distinct blocks", "", f"{peak}{seconds:.0f} s")


def compare() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("the gpu benchmark needs a CUDA GPU")
    resident("8B shape", SHAPE_8B, "cuda", torch.bfloat16, paper_shaped_work(32))
    streamed("70B shape", SHAPE_70B, "cuda", torch.bfloat16, paper_shaped_work(80))
