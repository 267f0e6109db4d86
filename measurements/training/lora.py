"""Seeded, resumable LoRA training with peft. The loss is on the answers."""

import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save
from transformers.pytorch_utils import Conv1D

from paperclaims.measurements.engine.kernels import fast_kernels
from paperclaims.measurements.engine.measure import measure
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.snapshots import Snapshots, Tensors
from paperclaims.measurements.engine.tree import Index
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.progress import progress
from paperclaims.measurements.training.forcing import answer_logits
from paperclaims.measurements.training.rows import (
    Injection,
    Reading,
    Recipe,
    Row,
    Vectors,
    read_vectors,
)

# Examples whose activations are read in one sweep, when there are too many to store.
WINDOW = 4096


def schedule(examples: int, recipe: Recipe, seed: int) -> Index:
    """[step, batch]: shuffled epochs, end to end."""
    steps, rng = recipe.steps or math.ceil(examples / recipe.batch), np.random.default_rng(seed)
    epochs = [rng.permutation(examples) for _ in range(math.ceil(steps * recipe.batch / examples))]
    return np.concatenate(epochs)[: steps * recipe.batch].reshape(steps, -1)


def learning_rate(step: int, steps: int, recipe: Recipe) -> float:
    warm = recipe.warm_up * steps
    return recipe.learning_rate * min((step + 1) / max(warm, 1), (steps - step) / (steps - warm), 1)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """By default, CUDA sums the gradients of attention and of indexing in no fixed order."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def add_lora(network: Network, recipe: Recipe, seed: int) -> Any:
    linear = {
        name.rpartition(".")[2]: module
        for name, module in network.blocks[-1].named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
    }
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=recipe.rank,
        lora_alpha=recipe.alpha,
        lora_dropout=recipe.dropout,
        target_modules=sorted(linear),
        layers_to_transform=list(range(recipe.first_block, len(network.blocks))),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in linear.values()),
    )
    torch.manual_seed(seed)
    wrapped = get_peft_model(network.model, config)
    _start_dropout(wrapped)
    return wrapped


def _start_dropout(wrapped: Any) -> None:
    for name, module in wrapped.named_modules():
        module.training = "lora_dropout" in name  # the model's own dropout stays off


def export(wrapped: Any, name: str, base: str) -> Adapter:
    config = wrapped.peft_config["default"].to_dict()
    config |= {"base_model_name_or_path": base, "inference_mode": True}
    weights = get_peft_model_state_dict(wrapped, save_embedding_layers=False)
    text = json.dumps(config, indent=1, sort_keys=True, default=sorted)
    return Adapter(name, text.encode(), save({k: v.cpu().contiguous() for k, v in weights.items()}))


def vectors_on_demand(
    network: Network, wrapped: Any, readings: Sequence[Reading], batches: Index
) -> Callable[[int], list[Vectors]]:
    """A step's vectors, read from the host with the adapter off, a window of steps at a time."""
    span = max(WINDOW // batches.shape[1], 1)
    held: dict[int, list[Vectors]] = {}

    def answer(requests: Any) -> list[Any]:
        with wrapped.disable_adapter():
            answers, _ = measure(network, requests, label="reading")
        _start_dropout(wrapped)  # peft hands the adapter back without it
        return [found["values"] for found in answers]

    def at(step: int) -> list[Vectors]:
        window, offset = divmod(step, span)
        if window not in held:
            held.clear()
            chosen = batches[window * span :][:span].ravel().tolist()
            held[window] = read_vectors([readings[i] for i in chosen], answer)
        return held[window][offset * batches.shape[1] :][: batches.shape[1]]

    return at


class Optimiser(torch.optim.AdamW):
    """On a new adapter's weights. Its snapshots are plain tensors, so resuming needs no pickle."""

    def __init__(self, wrapped: Any) -> None:
        self.trained = {name: p for name, p in wrapped.named_parameters() if p.requires_grad}
        assert all(".lora_" in name for name in self.trained), "only the new adapter may train"
        super().__init__(self.trained.values(), lr=1, fused=True)

    def snapshot(self) -> Tensors:
        return {
            f"{part}/{name}": value
            for name, p in self.trained.items()
            for part, value in ({"weight": p.detach()} | self.state[p]).items()
        }

    def restore(self, saved: Tensors) -> None:
        for key, value in saved.items():
            part, name = key.split("/")
            p = self.trained[name]
            if part == "weight":
                p.data.copy_(value)
            else:
                self.state[p][part] = value.to(p.device, copy=True)


def train(
    network: Network,
    wrapped: Any,
    rows: Sequence[Row],
    batches: Index,
    vectors_at: Callable[[int], Sequence[Vectors]],
    *,
    injection: Injection | None,
    recipe: Recipe,
    seed: int,
    label: str,
    snapshots: Snapshots,
) -> None:
    optimiser = Optimiser(wrapped)
    done, saved = snapshots.latest()
    optimiser.restore(saved)
    with (
        repeatable(network.device),
        fast_kernels(network.model),
        progress(label, len(batches), done) as bar,
    ):
        for step in range(done, len(batches)):
            vectors = vectors_at(step)
            torch.manual_seed(seed << 24 | step)  # so that a resumed run drops the same units
            batch = [rows[i] for i in batches[step]]
            logits, targets = answer_logits(network, batch, vectors, injection)
            loss = torch.nn.functional.cross_entropy(logits, targets)
            if not loss.isfinite():
                raise NotRun(f"{label} diverged at step {step}. Lower its learning_rate")
            loss.backward()
            torch.nn.utils.clip_grad_norm_(optimiser.trained.values(), 1.0)
            optimiser.param_groups[0]["lr"] = learning_rate(step, len(batches), recipe)
            optimiser.step()
            optimiser.zero_grad()
            bar.update()
            snapshots.offer(step + 1, optimiser.snapshot)
