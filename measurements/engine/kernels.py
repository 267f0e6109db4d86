"""What makes a CPU fast: the best matrix product for each case, and memory that stays mapped."""

import ctypes
import math
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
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


def empty_rows(count: int, like: Tensor) -> Tensor:
    """Room for many rows. NumPy asks the system for huge pages, which fill several times faster."""
    shape = count, *like.shape[1:]
    if like.is_cpu and like.dtype == torch.float32:
        return torch.from_numpy(np.empty(shape, np.float32))
    return like.new_empty(shape)


@cache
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


def unpacked_product(x: Tensor, weight: Tensor) -> Any:
    """x @ weight.T, where no second copy of the weight may be kept."""
    if x.is_cpu and has_onednn() and onednn_is_faster(len(x)):
        return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")
    return nn.functional.linear(x, weight)


def matrix_of(module: Any) -> Tensor | None:
    """[output, input], if the module is no more than a product and a bias."""
    if type(module) not in (nn.Linear, Conv1D):
        return None
    weight: Tensor = module.weight.T if isinstance(module, Conv1D) else module.weight
    return weight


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


def _gelu(x: Tensor) -> Tensor:
    """GELU's tanh form, as x sigmoid(2u), since a CPU's tanh is several times slower."""
    if x.requires_grad or not x.is_cpu or x.dtype != torch.float32:
        return nn.functional.gelu(x, approximate="tanh")
    gain = 2 * math.sqrt(2 / math.pi)
    return torch.addcmul(x.new_tensor(gain), x, x, value=gain * 0.044715).mul_(x).sigmoid_().mul_(x)


def _faster(module: nn.Module) -> Callable[[Tensor], Any] | None:
    """A faster way to compute what this module does, if there is one."""
    if type(module) is NewGELUActivation:  # GPT-2 spells this function out in eight passes
        return _gelu
    layer: Any = module
    if (weight := matrix_of(layer)) is None or weight.requires_grad or not weight.is_cpu:
        return None
    return _Product(weight, layer.bias) if weight.dtype == torch.float32 and has_onednn() else None


@contextmanager
def fast_kernels(root: nn.Module) -> Iterator[None]:
    """Swap in the faster ways for the modules under `root`, unless already swapped."""
    swaps = {m: f for m in root.modules() if "forward" not in vars(m) and (f := _faster(m))}
    for module, forward in swaps.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module in swaps:
            del module.forward
