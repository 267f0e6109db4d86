"""Blocks read from their files one at a time, for a model larger than memory."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from paperclaims.measurements.engine.half import stays_narrow
from paperclaims.measurements.engine.network import find_blocks
from paperclaims.measurements.engine.weights import Sources, read_tensors
from paperclaims.measurements.errors import NotRun


class BlockStream:
    """Fills a model whose parameters are on the meta device. The next block loads meanwhile."""

    def __init__(self, model: Any, sources: Sources, device: str, dtype: torch.dtype) -> None:
        self.sources, self.device, self.dtype = sources, device, dtype
        self.prefix, self.blocks = find_blocks(model)
        self.reader = ThreadPoolExecutor(1)
        self.ahead: dict[int, Future[dict[str, Tensor]]] = {}

        outer = {name for name in model.state_dict() if not name.startswith(f"{self.prefix}.")}
        model.load_state_dict(
            {name: self.read(name) for name in outer & sources.keys()},
            strict=False,
            assign=True,
        )
        # As in a resident model, a stored head that differs from the embedding stays its own.
        model.tie_weights(missing_keys=outer - sources.keys())
        for name, parameter in model.named_parameters():
            if parameter.is_meta and name not in sources:
                raise NotRun(
                    f"the checkpoint has no weight named {name}, so it cannot be streamed. "
                    "Check that its files are whole, or set stream = false"
                )
        for module in model.modules():
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, buffer.to(device))

    def close(self) -> None:
        self.reader.shutdown()
        self.ahead.clear()

    def read(self, name: str) -> Tensor:
        path, stored = self.sources[name]
        weight: Tensor = read_tensors(path, [stored])[0]
        is_narrow = name.startswith(f"{self.prefix}.") and stays_narrow(weight)
        return weight.to(self.device, self.dtype if is_narrow else torch.float32, copy=True)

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
