"""Choosing the next token, on the logits' device and without sorting the vocabulary."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import TemperatureLogitsWarper, TopPLogitsWarper

from paperclaims.measurements.engine.tree import Index

# The vocabulary is searched in pieces of this size, so that only a few need a close look.
PIECE = 32
SHORTLIST = 64
# Rows that a CPU samples at once, so that each pass over the vocabulary stays in its cache.
CPU_ROWS = 16


class Sampling(NamedTuple):
    temperature: float
    top_p: float


def row_seeds(seed: int, contents: Iterable[bytes]) -> list[list[int]]:
    """A row's draws follow from what it holds, not from its neighbours. Copies get their own."""
    copies: Counter[bytes] = Counter()
    seeds = []
    for content in contents:
        name = hashlib.sha256(content).digest()[:16]
        seeds.append([seed, int.from_bytes(name), copies[name]])
        copies[name] += 1
    return seeds


def _invert(weights: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """[row, 1]: the column in which each draw falls, and how far into it, from 0 to 1."""
    totals = weights.cumsum(-1)
    targets = torch.minimum(draws, torch.tensor(1 - 2**-23)) * totals[:, -1:]
    chosen = (totals <= targets).sum(-1, keepdim=True).clamp(max=weights.shape[1] - 1)
    own = weights.gather(1, chosen)
    return chosen, ((targets - totals.gather(1, chosen) + own) / own).clamp(min=0)


def _from_all(pieces: Tensor, draws: Tensor) -> Tensor:
    piece, rest = _invert(pieces.sum(-1), draws)
    inside = pieces[torch.arange(len(pieces), device=pieces.device), piece[:, 0]]
    return piece * PIECE + _invert(inside, rest)[0]


def _shortlist(pieces: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest tokens in order. They all lie in the pieces with the largest maxima."""
    best = pieces.amax(-1).topk(min(SHORTLIST, pieces.shape[1])).indices
    candidates = pieces[torch.arange(len(best), device=best.device)[:, None], best].flatten(1)
    p, at = candidates.topk(min(SHORTLIST, candidates.shape[1]))
    return p, best.gather(1, at // PIECE) * PIECE + at % PIECE


def _column(draws: Any, like: Tensor) -> Tensor:
    return torch.from_numpy(np.asarray(draws, np.float32)[:, None]).to(like)


def _by_rejection(pieces: Tensor, draws: Any, top_p: float) -> Tensor:
    """For a wide nucleus. A token outside it is drawn again, from the likelier ones alone."""
    tokens, p = _from_all(pieces, _column(draws, pieces)), pieces.flatten(1)
    likelier = p.mul_((p - p.gather(1, tokens)).sign_().relu_())  # faster than a mask of booleans
    if (outside := (likelier.sum(-1) >= top_p).cpu().numpy()).any():
        fresh = [np.random.default_rng(bits).random() for bits in draws[outside].view(np.uint64)]
        tokens[outside] = _by_rejection(pieces[outside], np.array(fresh), top_p)
    return tokens


def _from_nucleus(pieces: Tensor, draws: Any, top_p: float) -> Tensor:
    p, tokens = _shortlist(pieces)
    mass = p.sum(-1, keepdim=True)
    warper: Any = TopPLogitsWarper(top_p)
    warper.top_p = top_p / mass  # of each row's shortlist
    chosen = tokens.gather(1, _invert(warper(None, p.log()).exp(), _column(draws, p))[0])
    if (wide := (mass[:, 0] < top_p).cpu().numpy()).any():
        chosen[wide] = _by_rejection(pieces if wide.all() else pieces[wide], draws[wide], top_p)
    return chosen


def choose(logits: Tensor, sampling: Sampling, draws: Any) -> Index:
    """A token for each row, decided by its draw, which is a float64 in [0, 1)."""
    if sampling.temperature == 0:
        return logits.argmax(-1).cpu().numpy()
    if not logits.is_cpu or len(logits) <= CPU_ROWS:
        return _sample(logits, sampling, draws)
    parts = (slice(start, start + CPU_ROWS) for start in range(0, len(logits), CPU_ROWS))
    return np.concatenate([_sample(logits[part], sampling, draws[part]) for part in parts])


def _sample(logits: Tensor, sampling: Sampling, draws: Any) -> Index:
    if sampling.temperature != 1:
        logits = TemperatureLogitsWarper(float(sampling.temperature))(None, logits)
    p = logits.softmax(-1)
    if padding := -p.shape[1] % PIECE:
        p = torch.nn.functional.pad(p, (0, padding))
    pieces = p.unflatten(1, (-1, PIECE))
    if sampling.top_p < 1:
        tokens = _from_nucleus(pieces, draws, sampling.top_p)
    else:
        tokens = _from_all(pieces, _column(draws, p))
    return tokens[:, 0].clamp(max=logits.shape[1] - 1).cpu().numpy()
