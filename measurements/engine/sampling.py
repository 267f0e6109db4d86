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


def _shortlist(pieces: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The likeliest tokens in order. They all lie in the pieces with the largest maxima."""
    best = pieces.amax(-1).topk(min(size, pieces.shape[1])).indices
    candidates = pieces[torch.arange(len(best), device=best.device)[:, None], best].flatten(1)
    p, at = candidates.topk(min(size, candidates.shape[1]))
    return p, best.gather(1, at // PIECE) * PIECE + at % PIECE


def _from_nucleus(pieces: Tensor, draws: Tensor, top_p: float, size: int = 2 * PIECE) -> Tensor:
    p, tokens = _shortlist(pieces, size)
    mass = p.sum(-1, keepdim=True)
    warper: Any = TopPLogitsWarper(top_p)
    warper.top_p = top_p / mass  # of each row's shortlist
    chosen = tokens.gather(1, _invert(warper(None, p.log()).exp(), draws)[0])
    if size < pieces[0].numel() and (short := mass[:, 0] < top_p).any():
        chosen[short] = _from_nucleus(pieces[short], draws[short], top_p, 8 * size)
    return chosen


def choose(logits: Tensor, sampling: Sampling, draws: Any) -> Index:
    """A token for each row, by inverting its distribution at its draw, which is in [0, 1)."""
    if sampling.temperature == 0:
        return logits.argmax(-1).cpu().numpy()
    if sampling.temperature != 1:
        logits = TemperatureLogitsWarper(float(sampling.temperature))(None, logits)
    p = logits.softmax(-1)
    if padding := -p.shape[1] % PIECE:
        p = torch.nn.functional.pad(p, (0, padding))
    pieces, at = p.unflatten(1, (-1, PIECE)), torch.from_numpy(np.float32(draws)[:, None]).to(p)  # type: ignore[index]
    if sampling.top_p < 1:
        tokens = _from_nucleus(pieces, at, sampling.top_p)
    else:
        piece, rest = _invert(pieces.sum(-1), at)
        inside = pieces[torch.arange(len(p), device=p.device), piece[:, 0]]
        tokens = piece * PIECE + _invert(inside, rest)[0]
    return tokens[:, 0].clamp(max=logits.shape[1] - 1).cpu().numpy()
