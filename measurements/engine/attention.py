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
TILE, LONG_TILE = 32, 128
# Tiles attend together until their keys, values and masks take this much.
GATHERED_BYTES = 32 << 20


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


def take(values: Tensor, rows: Any) -> Tensor:
    """`values[rows]`, several times faster on a CPU."""
    index = torch.from_numpy(rows.ravel()).to(values.device)
    return values.index_select(0, index).view(*rows.shape, *values.shape[1:])


def _visible(distance: Any, scoring: Scoring, device: torch.device) -> Tensor:
    visible = (distance >= 0) & (distance < scoring.window) if scoring.window else distance >= 0
    return torch.from_numpy(visible[:, None]).to(device)


def attention_pattern(query: Tensor, key: Tensor, distance: Any, scoring: Scoring) -> Tensor:
    """[group, head, query, key] in float32, from the arguments of `masked_attention`."""
    key = key.repeat_interleave(query.shape[2] // key.shape[2], 2)
    scores = query.transpose(1, 2) @ key.permute(0, 2, 3, 1)
    scores = scores * (scoring.scale or query.shape[-1] ** -0.5)
    if scoring.cap:
        scores = torch.tanh(scores / scoring.cap) * scoring.cap
    hidden = ~_visible(distance, scoring, query.device)
    return scores.masked_fill(hidden, -torch.inf).softmax(-1, dtype=torch.float32)


def masked_attention(
    query: Tensor, key: Tensor, value: Tensor, distance: Any, scoring: Scoring
) -> Tensor:
    """Attention within groups.

    Inputs are [group, token, head, channel]. `distance` is [group, query, key]: how many positions
    back the key lies, or less than 0 where the query must not see it.
    """
    # With a mask and shared key heads, CUDA falls back on a slow kernel that takes far more memory.
    if (group := query.shape[2] // key.shape[2]) > 1 and (scoring.cap or not query.is_cpu):
        key, value = (x.repeat_interleave(group, 2) for x in (key, value))
    if scoring.cap:  # which SDPA lacks
        weights = attention_pattern(query, key, distance, scoring).to(value.dtype)
        return (weights @ value.transpose(1, 2)).transpose(1, 2)
    query, key, value = (x.transpose(1, 2) for x in (query, key, value))
    visible = _visible(distance, scoring, query.device)
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, visible, scale=scoring.scale, enable_gqa=query.is_cpu
    ).transpose(1, 2)


class Layout:
    """Which keys each query node sees, in tiles of queries that are neighbours in the tree.

    In depth-first order, a query adds to its tile only the ancestors that the one before lacks.
    """

    def __init__(self, tree: Tree, queries: Index) -> None:
        self.tree, depths, owners = tree, tree.positions[queries], tree.owners[queries]
        parents, before = tree.paths[owners, depths - 1], np.roll(queries, 1)
        shared = depths.copy()
        far = np.flatnonzero((depths > 0) & ((before < parents) | (before >= tree.ends[parents])))
        paths = tree.paths[owners[far], : depths.max()]
        above = (paths >= 0) & (paths <= before[far, None]) & (before[far, None] < tree.ends[paths])
        shared[far] = above.sum(1)

        usual = TILE if depths.mean() < 2 * LONG_TILE else LONG_TILE
        fresh = (depths + 1 - shared)[1:].sum() / len(queries)
        tile = min(max(round(usual / max(fresh, 1)), 1), len(queries))
        shared[::tile] = 0
        counts = depths + 1 - shared
        starts = counts.cumsum() - counts
        adder, number = np.repeat(np.arange(len(queries)), counts), np.arange(counts.sum())
        columns = number - starts[adder // tile * tile]
        self.seen = np.full((-(-len(queries) // tile), columns.max() + 1), -1, np.int32)
        self.seen[adder // tile, columns] = tree.paths[
            owners[adder], number - (starts - shared)[adder]
        ]
        # Padding repeats a real query, so that no row of the mask is empty.
        self.tiles = np.pad(queries, (0, -len(queries) % tile), "edge").reshape(-1, tile)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        """`key` and `value` are those of all the tree's nodes."""
        count, (tiles, tile) = len(query), self.tiles.shape
        if padding := tiles * tile - count:
            query = torch.nn.functional.pad(query, (0, 0, 0, 0, 0, padding))
        query, parts = query.unflatten(0, (tiles, tile)), []
        scores = 16 * query.shape[2] if scoring.cap else 16
        size = self.seen.shape[1] * (2 * key[0].nbytes + scores * tile)
        step = max(GATHERED_BYTES * (1 if query.is_cpu else 32) // size, 1)
        for start in range(0, tiles, step):
            part = slice(start, start + step)
            # A key that pads must be a computed one too, since a mask does not hide NaN.
            seen = np.where(self.seen[part] < 0, self.seen[part, :1], self.seen[part])
            distance = self._distance(self.tiles[part], self.seen[part])
            keys, values = take(key, seen), take(value, seen)
            parts.append(masked_attention(query[part], keys, values, distance, scoring))
        return (torch.cat(parts) if len(parts) > 1 else parts[0]).flatten(0, 1)[:count]

    def _distance(self, tiles: Index, seen: Any) -> Any:
        ends, positions = np.where(seen < 0, 0, self.tree.ends[seen]), self.tree.positions
        i, j, end, here, there = (
            x.astype(np.int32) for x in (tiles, seen, ends, positions[tiles], positions[seen])
        )
        visible = (j[:, None] <= i[..., None]) & (i[..., None] < end[:, None])
        return np.where(visible, here[..., None] - there[:, None], np.int32(-1))
