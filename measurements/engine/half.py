"""Products of float32 rows with half-precision weights, which round only what differs.

Most effects are differences between nearly equal prompts, and a plain half-precision product rounds
the large part that the prompts share. So a row x follows a centre c, a row of the same token and
position: W x = W c + W (x - c). Only the second product is rounded. A row that is near no centre
gets the precise product, as the centres do.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from paperclaims.measurements.engine.attention import take
from paperclaims.measurements.engine.head import forwarding
from paperclaims.measurements.engine.kernels import matrix_of, unpacked_product
from paperclaims.measurements.engine.tree import Index

HALF = (torch.bfloat16, torch.float16)
# A row follows its centre if they differ by at most this share of the centre's length.
NEAR = 0.5
# With fewer rows that could follow, reading the weight twice costs more than they save.
FEWEST_FOLLOWERS = 128
# Counts of rows are rounded up to this, since a CPU compiles a kernel for each new shape.
WHOLE_STEP, OFFSET_STEP = 16, 64
# Weights widened at once, so that the copy stays small.
WIDENED_WEIGHTS = 1 << 22


def held_type(dtype: torch.dtype, config: Any) -> torch.dtype:
    """The type that holds the blocks' matrices, for a checkpoint with this config.

    bfloat16 is for the range of states, which weights do not need. So those that were saved with
    more digits are held in float16, which rounds them an eighth as much.
    """
    return torch.float16 if dtype == torch.bfloat16 and config.dtype != dtype else dtype


def stays_narrow(weight: Tensor) -> bool:
    """Of a block's weights, norms and biases are too small to be worth rounding."""
    return weight.ndim > 1


@contextmanager
def widened(root: nn.Module, *, recurse: bool = True) -> Iterator[None]:
    """With float32 copies of its tensors. The originals, which may be training, stay untouched."""
    narrow = [found for m in (root.modules() if recurse else [root]) for found in _narrow(m)]
    try:
        for store, name, x in narrow:
            store[name] = x.float()
        yield
    finally:
        for store, name, x in narrow:
            store[name] = x


def _narrow(module: Any) -> list[tuple[Any, str, Tensor]]:
    return [
        (store, name, x)
        for store in (module._parameters, module._buffers)
        for name, x in store.items()
        if x is not None and x.dtype in HALF
    ]


@cache
def is_native(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether a product in `dtype` is faster there than one in float32."""
    if device.type == "cpu":
        return dtype == torch.bfloat16 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    if device.type == "cuda" and dtype == torch.bfloat16:
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type != "mps"


def precise(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight.T, with next to no rounding."""
    if x.is_cpu or not is_native(x.device, weight.dtype):
        slices = weight.split(max(WIDENED_WEIGHTS // weight.shape[1], 1))
        parts = [unpacked_product(x, part.float()) for part in slices]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]
    # A GPU's float32 products are many times slower than these two, which keep 16 bits of a row.
    scale = x.abs().amax(1, keepdim=True).clamp(min=1e-30)  # so that float16 cannot overflow
    high = (x := x / scale).to(weight.dtype)
    both = rounded(torch.cat([high, (x - high).to(weight.dtype)]), weight)
    return (both[: len(x)] + both[len(x) :]) * scale


def rounded(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight.T in the type of x. A GPU can leave the sums in float32, and a CPU cannot."""
    if x.is_cpu:
        return nn.functional.linear(x, weight.to(x.dtype))
    return torch.mm(x, weight.to(x.dtype).T, out_dtype=torch.float32)


class _Trained(torch.autograd.Function):
    """Training's own noise is far larger than rounding, so it takes the fastest product."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.backwards = weight.T, dtype
        if is_native(x.device, dtype):
            return rounded(x.to(dtype), weight).float()
        return precise(x.float(), weight)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        return _Trained.apply(grads[0].contiguous(), *ctx.backwards), None, None


def in_type_of_input(layer: Any, x: Tensor) -> Any:
    """A linear layer's forward pass, for a model whose states are in half precision too."""
    weight = cast(Tensor, matrix_of(layer))
    y = _Trained.apply(x.reshape(-1, x.shape[-1]).to(weight.device), weight, x.dtype)
    return (y if layer.bias is None else y + layer.bias).to(x.dtype).unflatten(0, x.shape[:-1])


class _Split(NamedTuple):
    """Rows as sums: row i is the sum of rows `terms[i]` of [zero, *whole, *offsets]."""

    whole: Tensor
    offsets: Tensor
    terms: Index  # [row, 2]


class _Products:
    """For one call of a block. `centres[i]` is the row that row i may follow, or i itself."""

    def __init__(self, centres: Index, dtype: torch.dtype) -> None:
        self.centres, self.dtype = centres, dtype
        self.followers = np.flatnonzero(centres != np.arange(len(centres)))
        self._followed = np.unique(centres[self.followers], return_inverse=True)
        self._last: tuple[Tensor, _Split] | None = None  # queries, keys and values share an input

    def __call__(self, weight: Tensor, bias: Tensor | None, x: Tensor) -> Any:
        rows = x.reshape(-1, x.shape[-1]).to(weight.device, torch.float32)
        if torch.is_grad_enabled():
            y = _Trained.apply(rows, weight, self.dtype)
        elif (
            len(rows) == len(self.centres)
            and len(self.followers) >= FEWEST_FOLLOWERS
            and is_native(weight.device, self.dtype)
        ):
            if not self._last or self._last[0] is not x:
                self._last = x, self._split(rows)
            return _joined(self._last[1], weight, bias).unflatten(0, x.shape[:-1])
        else:
            y = precise(rows, weight)
        return (y if bias is None else y + bias).unflatten(0, x.shape[:-1])

    def _split(self, rows: Tensor) -> _Split:
        """The same token can mean something else in another prompt, so the values decide."""
        pairs = np.stack([self.followers, self.centres[self.followers]], 1)
        offsets = _sums(rows, pairs, torch.tensor([1, -1]).to(rows).expand(pairs.shape))
        followed, own = self._followed
        lengths = take(rows, followed).norm(dim=1)[own]
        near = np.flatnonzero((offsets.norm(dim=1) <= NEAR * lengths).cpu().numpy())
        following, is_whole = self.followers[near], np.ones(len(rows), bool)
        is_whole[following] = False
        whole = take(rows, _padded(np.flatnonzero(is_whole), WHOLE_STEP))
        terms = np.stack([is_whole.cumsum(), np.zeros(len(rows), np.int64)], 1)
        terms[following, 0] = terms[self.centres[following], 0]
        terms[following, 1] = 1 + len(whole) + np.arange(len(near))
        return _Split(whole, take(offsets.to(self.dtype), _padded(near, OFFSET_STEP)), terms)


def _padded(rows: Index, step: int) -> Index:
    return np.append(rows, np.zeros(-len(rows) % step, np.int64))


def _sums(rows: Tensor, terms: Index, signs: Tensor | None = None) -> Tensor:
    """`(signs * rows[terms]).sum(1)`, in one pass over memory."""
    index = torch.from_numpy(terms).to(rows.device)
    return nn.functional.embedding_bag(index, rows, mode="sum", per_sample_weights=signs)


def _joined(split: _Split, weight: Tensor, bias: Tensor | None) -> Tensor:
    start = 1 + len(split.whole)
    table = split.whole.new_empty(start + len(split.offsets), len(weight))
    table[0], table[1:start] = 0, precise(split.whole, weight)
    if bias is not None:
        table[1:start] += bias
    if len(split.offsets):
        table[start:] = rounded(split.offsets, weight)
    return _sums(table, split.terms)


def _centres(ids: Index, positions: Index) -> Index:
    """For each row, the middle one of its token and position. Neighbours in a tree are alike."""
    keys = ids * (positions.max() + 1) + positions
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    middles: Index = keys.argsort(kind="stable")[sizes.cumsum() - (sizes + 1) // 2]
    return middles[groups]


def _in_float32(module: nn.Module, forward: Callable[..., Any], *args: Any, **options: Any) -> Any:
    with widened(module, recurse=False):
        return forward(*args, **options)


@contextmanager
def centred(block: nn.Module, dtype: torch.dtype, ids: Index, positions: Index) -> Iterator[None]:
    """Have a block with half-precision weights take and give float32 rows of these tokens."""
    products = _Products(_centres(ids, positions), dtype)
    with ExitStack() as swaps:
        for module in filter(_narrow, block.modules()):
            if (weight := matrix_of(module)) is not None:
                forward = partial(products, weight, cast(Any, module).bias)
            else:  # such as a mixture's experts
                forward = partial(_in_float32, module, module.forward)
            swaps.enter_context(forwarding([module], forward))
        yield
