"""Attention over a prefix tree, plugged into the model's own blocks through `transformers`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from paperclaims.measurements.engine.tree import Index, Tree

NAME = "paperclaims"
# Queries that share one gathered set of keys. More wastes products, fewer wastes copies.
TILE = 32


class Unsupported(Exception):
    """The sweep cannot serve this architecture, so the plain pass must."""


class Scoring(NamedTuple):
    scale: float | None
    window: int | None
    cap: float | None


# Query, key and value are [token, head, channel]; so is the result.
Attend = Callable[[Tensor, Tensor, Tensor, Scoring], Tensor]
_current: ContextVar[Attend] = ContextVar("attend")


def _dispatch(
    module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any
) -> tuple[Tensor, None]:
    extra = [name for name in ("s_aux", "position_bias") if options.get(name) is not None]
    if extra or mask is not None:
        raise Unsupported(f"its attention takes {extra[0] if extra else 'a mask of its own'}")
    scoring = Scoring(options.get("scaling"), options.get("sliding_window"), options.get("softcap"))
    query, key, value = (x[0].transpose(0, 1) for x in (query, key, value))
    return _current.get()(query, key, value, scoring)[None], None


AttentionInterface.register(NAME, _dispatch)


@contextmanager
def attending(config: Any, attend: Attend) -> Iterator[None]:
    """Send the attention of every block built from `config` to `attend`."""
    before, token = config._attn_implementation_internal, _current.set(attend)
    config._attn_implementation_internal = NAME
    try:
        yield
    finally:
        config._attn_implementation_internal = before
        _current.reset(token)


def masked_attention(
    query: Tensor, key: Tensor, value: Tensor, distance: Tensor, scoring: Scoring
) -> Tensor:
    """Attention within groups.

    Inputs are [group, token, head, channel]. `distance` is [group, query, key]: how many positions
    back the key lies, or -1 where the query must not see it.
    """
    visible = distance >= 0
    if scoring.window:
        visible &= distance < scoring.window
    visible = visible[:, None].to(query.device)
    query, key, value = (x.transpose(1, 2) for x in (query, key, value))
    # With a mask and shared key heads, CUDA falls back on a slow kernel that takes far more memory.
    if (group := query.shape[1] // key.shape[1]) > 1 and (scoring.cap or not query.is_cpu):
        key, value = (x.repeat_interleave(group, 1) for x in (key, value))
    if not scoring.cap:
        return torch.nn.functional.scaled_dot_product_attention(
            query, key, value, visible, scale=scoring.scale, enable_gqa=query.is_cpu
        ).transpose(1, 2)
    # SDPA has no soft cap.
    scores = query @ key.mT * (scoring.scale or query.shape[-1] ** -0.5)
    scores = (torch.tanh(scores / scoring.cap) * scoring.cap).masked_fill(~visible, -torch.inf)
    return (scores.softmax(-1, dtype=torch.float32).to(value.dtype) @ value).transpose(1, 2)


class Layout:
    """Which keys each query node sees, in tiles of queries that are neighbours in the tree.

    The ancestors of a run of depth-first nodes are in the run or are ancestors of its first node,
    so a tile needs few keys. Scattered queries, which lack that property, take `tile=1`.
    """

    def __init__(self, tree: Tree, queries: Index, keys: Index, tile: int = TILE) -> None:
        tile = min(tile, len(queries))
        self.padding = -len(queries) % tile
        tiles = np.pad(queries, (0, self.padding), constant_values=-1).reshape(-1, tile)
        seen = np.concatenate([tree.ancestors(tiles[:, 0]), tiles], axis=1)
        # Padding queries repeat a real one, so that no row of the mask is empty.
        i, j = np.where(tiles < 0, queries[-1], tiles)[:, :, None], seen[:, None, :]
        visible = (j >= 0) & (j <= i) & (i < tree.ends[j])
        distance = np.where(visible, tree.positions[i] - tree.positions[j], -1)
        self.distance = torch.from_numpy(distance).int()
        self.gather = torch.from_numpy(np.searchsorted(keys, seen))

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        count, gather = len(query), self.gather.to(key.device)
        if self.padding:
            query = torch.nn.functional.pad(query, (0, 0, 0, 0, 0, self.padding))
        key, value = (
            x.index_select(0, gather.flatten()).unflatten(0, gather.shape) for x in (key, value)
        )
        tiles = query.unflatten(0, (len(gather), -1))
        return masked_attention(tiles, key, value, self.distance, scoring).flatten(0, 1)[:count]
