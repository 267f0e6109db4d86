"""Timing, agreement and the rows of the printed table."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D


def timed[T](work: Callable[..., T], *args: Any) -> tuple[float, T]:
    start = time.perf_counter()
    result = work(*args)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


@dataclass(frozen=True)
class Cost:
    seconds: float
    work: float  # tokens times blocks

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.work + other.work)

    def __mul__(self, scale: float) -> "Cost":
        return Cost(self.seconds * scale, self.work * scale)


def mlp_width(config: Any) -> int:
    return int(getattr(config, "intermediate_size", 0) or config.n_inner or 4 * config.n_embd)


class Meter:
    """Times a contender, and counts the tokens that pass through its model's blocks."""

    def __init__(self, model: Any) -> None:
        self.counted, wide = 0, mlp_width(model.config)
        for layer in model.modules():
            inputs = layer.nx if type(layer) is Conv1D else vars(layer).get("in_features")
            if inputs == wide:  # one a block
                layer.register_forward_hook(self._count)

    def _count(self, module: Any, args: tuple[torch.Tensor], output: torch.Tensor) -> None:
        self.counted += args[0].numel() // args[0].shape[-1]

    def __call__[T](self, work: Callable[..., T], *args: Any) -> tuple[Cost, T]:
        self.counted = 0
        seconds, result = timed(work, *args)
        return Cost(seconds, self.counted), result


def agree(name: str, theirs: Any, ours: Any, tolerance: float = 1e-3) -> None:
    """A contender with other numbers is not timed."""
    if isinstance(theirs, torch.Tensor):
        theirs = theirs.float().cpu().numpy()
    if not (error := np.abs(theirs - ours).max()) <= tolerance:
        raise SystemExit(f"{name} differs from ours by {error:.1e}")


def row(work: str, against: str, result: str) -> None:
    print(f"| {work} | {against} | {result} |", flush=True)


def ratio(work: str, against: str, theirs: float, ours: float, more: str = "") -> None:
    a, b = (f"{s:,.0f} s" if s >= 10 else f"{s:.2g} s" for s in (theirs, ours))
    row(work, against, f"**{theirs / ours:.1f}x** ({a} against {b}){more}")


def report(work: str, against: str, theirs: Cost, ours: Cost) -> None:
    saved = theirs.work / ours.work
    split = f": {saved:.1f}x saved work, {theirs.seconds / ours.seconds / saved:.2f}x rate"
    ratio(work, against, theirs.seconds, ours.seconds, split)


def best_matrix_rate(device: str, dtype: torch.dtype) -> float:
    """Operations a second: the best over shapes, and over torch's and oneDNN's products."""
    from paperclaims.measurements.engine.kernels import fast_kernels

    best = 0.0
    for rows, size in (
        (448, 1024),
        (2048, 1024),
        (2048, 2048),
        *[(16384, 8192)] * (device != "cpu"),
    ):
        layer = torch.nn.Linear(size, size, False, device, dtype).requires_grad_(False)
        x = torch.randn(rows, size, device=device, dtype=dtype)
        seconds = [timed(layer, x)[0] for _ in range(8)]
        with fast_kernels(layer):
            seconds += [timed(layer, x)[0] for _ in range(8)]
        best = max(best, 2 * rows * size**2 / min(seconds))
    return best
