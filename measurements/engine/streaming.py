"""Blocks read from safetensors one at a time, for a model larger than memory."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key

from paperclaims.measurements.engine.network import find_blocks
from paperclaims.measurements.errors import NotRun

Sources = dict[str, tuple[Path, str]]  # for each of the model's weights, its file and name there


def locate_weights(model: Any, files: list[Path]) -> Sources:
    # Files may use older names, or leave out the trunk's prefix, as GPT-2's do.
    rules = [r for r in get_model_conversion_mapping(model) if isinstance(r, WeightRenaming)]
    known, sources = (model.base_model_prefix, model.state_dict()), {}
    for path in files:
        with safe_open(path, "pt") as file:
            for name in list(file.keys()):
                sources[rename_source_key(name, rules, [], *known)[0]] = path, name
    return sources


class BlockStream:
    """Fills a model whose parameters are on the meta device. The next block loads meanwhile."""

    def __init__(self, model: Any, sources: Sources, device: str, dtype: torch.dtype) -> None:
        self.sources, self.device, self.dtype = sources, device, dtype
        self.prefix, self.blocks = find_blocks(model)
        self.reader = ThreadPoolExecutor(1)
        self.ahead: dict[int, Future[dict[str, Tensor]]] = {}

        names = [name for name, _ in model.named_parameters()]
        if missing := [name for name in names if name not in self.sources]:
            raise NotRun(
                f"the checkpoint has no weight named {missing[0]}, so it cannot be streamed. "
                "Check that its files are whole, or set stream = false"
            )
        outer = {name for name in model.state_dict() if not name.startswith(f"{self.prefix}.")}
        model.load_state_dict(
            {name: self.read(name).float() for name in outer & sources.keys()},
            strict=False,
            assign=True,
        )
        # As in a resident model, a stored head that differs from the embedding stays its own.
        model.tie_weights(missing_keys=outer - sources.keys())
        for module in model.modules():
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, buffer.to(device))

    def read(self, name: str) -> Tensor:
        # Opened per tensor: pages of a mapped file count as memory until it is closed.
        path, stored = self.sources[name]
        with safe_open(path, "pt") as file:
            weight: Tensor = file.get_tensor(stored).to(self.device, self.dtype, copy=True)
        return weight

    def _read_block(self, block: int) -> dict[str, Tensor]:
        prefix = f"{self.prefix}.{block}."
        names = self.blocks[block].state_dict()
        return {name: self.read(prefix + name) for name in names if prefix + name in self.sources}

    @contextmanager
    def holding(self, block: int) -> Iterator[None]:
        module = self.blocks[block]
        empty = dict(module.named_parameters())
        coming = self.ahead.pop(block, None) or self.reader.submit(self._read_block, block)
        module.load_state_dict(coming.result(), strict=False, assign=True)
        del coming
        if block + 1 < len(self.blocks):
            self.ahead = {block + 1: self.reader.submit(self._read_block, block + 1)}
        try:
            yield
        finally:
            module.load_state_dict(empty, strict=False, assign=True)
