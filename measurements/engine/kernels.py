"""What makes float32 fast on a CPU: oneDNN's matrix product, and memory that stays mapped."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D


@cache
def keep_freed_memory() -> None:
    """Stop glibc from unmapping each activation, which costs a page fault per 4 kB on reuse."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # <malloc.h>
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 512 << 20)


def has_onednn() -> bool:
    return (
        torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    )


def onednn_is_faster(rows: int) -> bool:
    """torch's default product leaves AVX-512 unused on AMD, and repacks the weight on each call.

    A rule rather than a timing, so that one machine always rounds the same way.
    """
    return rows < 512 or torch.backends.cpu.get_cpu_capability() == "AVX512"


class _Product:
    """x @ weight.T + bias for a frozen weight, packed once.

    These two operators are private, but the public route (`to_mkldnn`) copies every input and
    output and has no packed weights.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, bias

    @cached_property
    def packed(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.contiguous(), 1024)

    @cached_property
    def transposed(self) -> "_Product":
        return _Product(self.weight.T, None)

    def __call__(self, x: Tensor) -> Any:
        if not onednn_is_faster(x.numel() // x.shape[-1]):
            return nn.functional.linear(x, self.weight, self.bias)
        if x.requires_grad and torch.is_grad_enabled():
            return _Differentiable.apply(x, self)
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, product: _Product) -> Any:
        ctx.product = product
        return product(x)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return ctx.product.transposed(grads[0].contiguous()), None


@contextmanager
def fast_products(root: nn.Module) -> Iterator[None]:
    """Run the frozen float32 CPU linear layers under `root` through oneDNN where it wins."""
    layers = [
        layer
        for layer in root.modules()
        if (type(layer) is nn.Linear or type(layer) is Conv1D)
        and has_onednn()
        and "forward" not in vars(layer)
        and layer.weight.is_cpu
        and layer.weight.dtype == torch.float32
        and not layer.weight.requires_grad
    ]
    for layer in layers:
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        vars(layer)["forward"] = _Product(weight, layer.bias)
    # GPT-2 spells this same function out in eight passes over its widest activation.
    gelus = [m for m in root.modules() if type(m) is NewGELUActivation and "forward" not in vars(m)]
    for gelu in gelus:
        vars(gelu)["forward"] = partial(nn.functional.gelu, approximate="tanh")
    try:
        yield
    finally:
        for layer in layers + gelus:
            del layer.forward
