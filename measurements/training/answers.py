"""A model's replies to rows, and its scores for their expected answers."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from paperclaims.measurements.engine.kernels import fast_kernels
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.tree import Ids
from paperclaims.measurements.progress import progress
from paperclaims.measurements.training.passes import Passes
from paperclaims.measurements.training.rows import Decoding, Injection, Row, Vectors

# Limits on a batch: tokens bound the key cache, and unembedded states the logits.
BATCH_TOKENS, BATCH_LOGITS = 16384, 448


def _batches(rows: Sequence[Row], extra: int) -> Iterator[slice]:
    start = tokens = logits = 0
    for end, row in enumerate(rows):
        size = len(row.prompt) + max(len(row.answer), extra), max(len(row.answer), 1)
        if end > start and (tokens + size[0] > BATCH_TOKENS or logits + size[1] > BATCH_LOGITS):
            yield slice(start, end)
            start, tokens, logits = end, 0, 0
        tokens, logits = tokens + size[0], logits + size[1]
    yield slice(start, len(rows))


def _score(passes: Passes, rows: Sequence[Row], vectors: Sequence[Vectors]) -> list[dict[str, Any]]:
    logits, targets = passes.answer_logits(rows, vectors)
    logp = logits.gather(1, targets[:, None])[:, 0] - logits.logsumexp(-1)
    top = logits.topk(5).indices
    sizes = [len(row.answer) for row in rows]
    parts = (x.cpu().split(sizes) for x in (logp, top[:, 0] == targets, top))
    return [
        {"logp": float(p.sum()), "exact": bool(hit.all()), "top": best[0].tolist()}
        for p, hit, best in zip(*parts, strict=True)
    ]


@torch.inference_mode()
def answer(
    network: Network,
    rows: Sequence[Row],
    vectors: Sequence[Vectors],
    injection: Injection | None,
    decoding: Decoding,
    stops: Ids = (),
    label: str = "answering",
) -> list[dict[str, Any]]:
    """For each row its `reply`. If rows have answers, also `logp`, `exact` and the `top` five."""
    passes, generator = Passes(network, injection), torch.Generator().manual_seed(0)
    results: list[dict[str, Any]] = []
    with fast_kernels(network.model), progress(label, len(rows)) as bar:
        for part in _batches(rows, decoding.tokens):
            batch, given = rows[part], vectors[part]
            scores = _score(passes, batch, given) if rows[0].answer else [{} for _ in batch]
            if rows[0].answer and decoding == Decoding(tokens=1):
                replies = [tuple(score["top"][:1]) for score in scores]
            elif decoding.tokens:
                replies = passes.generate(batch, given, decoding, stops, generator)
            else:
                replies = [()] * len(batch)
            results += [s | {"reply": r} for s, r in zip(scores, replies, strict=True)]
            bar.update(len(batch))
    return results
